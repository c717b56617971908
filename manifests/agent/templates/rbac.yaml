{{- /* Each part of the agent has its own roles, which are bound to the service account that runs it. */}}
{{- $registration := ternary "spokelet-registration" "spokelet" .Values.split }}
{{- $work := ternary "spokelet-work" "spokelet" .Values.split }}
{{- $namespace := "open-cluster-management-agent" }}

{{- range $account := list $registration $work | uniq }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $namespace }}
  labels:
    {{ include "spokelet.labels" $ }}
{{- end }}

{{- /* Each entry is an account, a namespace and a role. A binding's role is immutable, so its name includes it. */}}
{{- $bindings := list
  (list $registration "" "spokelet:registration")
  (list $registration $namespace "spokelet:registration")
  (list $registration "kube-public" "spokelet:registration")
  (list $work "" "spokelet:proxy")
  (list $work "" "spokelet:work")
  (list $work $namespace "spokelet:work") }}
{{- with .Values.work.clusterRole }}
{{- $bindings = append $bindings (list $work "" .) }}
{{- end }}
{{- range $bindings }}
{{- $account := index . 0 }}
{{- $within := index . 1 }}
{{- $role := index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not $within }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ print $account ":" $role | toJson }}
  {{- with $within }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{ include "spokelet.labels" $ }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not $within }}Cluster{{ end }}Role
  name: {{ toJson $role }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $namespace }}
{{- end }}
