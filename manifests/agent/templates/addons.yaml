{{- $account := ternary "spokelet-registration" "spokelet" .Values.split }}
{{- $namespace := "open-cluster-management-agent-addon" }}

{{- /* Add-ons need this namespace. Skip it if it exists, as when a work created it: Helm would not adopt it. */}}
{{- if not (lookup "v1" "Namespace" "" $namespace) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
{{- end }}
---
# The hub chooses the names of add-ons' Secrets, so only a namespace can limit
# this role. Bind it in each other namespace that has an add-on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:addons
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $account }}:spokelet:addons
  namespace: {{ $namespace }}
  labels:
    {{ include "spokelet.labels" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spokelet:addons
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: open-cluster-management-agent
