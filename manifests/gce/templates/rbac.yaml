apiVersion: v1
kind: ServiceAccount
metadata:
  name: spokelet-gce
  namespace: spokelet-gce
  {{- with .Values.google.serviceAccount }}
  annotations:
    iam.gke.io/gcp-service-account: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:gce
rules:
  - apiGroups: [spokelet.io]
    resources: [gcemachines]
    verbs: [list, watch, patch]
  - apiGroups: [spokelet.io]
    resources: [gcemachines/status]
    verbs: [update]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [get, list, watch, delete]
  # Kubernetes deletes every object of a CRD along with it. The controller reads
  # these CRDs, so that it does not take this for a user's deletion.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [gcemachines.spokelet.io, manifestworks.work.open-cluster-management.io]
    verbs: [get, list, watch]
  # To create a join token that accepts a cluster, the controller needs the rights to accept that cluster itself.
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [update]
  - apiGroups: [register.open-cluster-management.io]
    resources: [managedclusters/accept]
    verbs: [update]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersets/join]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokelet:gce
  namespace: spokelet-gce
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  {{- include "spokelet.electionRules" "spokelet-gce-lock" | nindent 2 }}
---
# The rights to create and revoke join tokens.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokelet:gce
  namespace: open-cluster-management
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [agent-registration-bootstrap]
    verbs: [create]
{{- range list "" "spokelet-gce" "open-cluster-management" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  name: spokelet:gce
  {{- with . }}
  namespace: {{ . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not . }}Cluster{{ end }}Role
  name: spokelet:gce
subjects:
  - kind: ServiceAccount
    name: spokelet-gce
    namespace: spokelet-gce
{{- end }}
