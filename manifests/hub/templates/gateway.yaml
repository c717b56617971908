# spokelet-hub fills this Secret with the gateway's CA and certificate, renews
# them, and copies the CA into the APIService. Neither is set here, so an
# upgrade leaves both alone.
apiVersion: v1
kind: Secret
metadata:
  name: spokelet-gateway
  namespace: open-cluster-management
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokelet-gateway
  namespace: open-cluster-management
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [spokelet-gateway]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spokelet-gateway
  namespace: open-cluster-management
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spokelet-gateway
subjects:
  - kind: ServiceAccount
    name: spokelet-hub
    namespace: open-cluster-management
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spokelet-gateway
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: spokelet-hub
    namespace: open-cluster-management
{{- /* An APIService with no backend breaks discovery, and the deletion of namespaces. */}}
{{- if and .Values.gateway.enabled (or (not .Values.external) .Values.gateway.host) }}
---
apiVersion: v1
kind: Service
metadata:
  name: spokelet-gateway
  namespace: open-cluster-management
  labels:
    {{ include "spokelet.labels" . }}
spec:
  {{- if .Values.external }}
  type: ExternalName
  externalName: {{ quote .Values.gateway.host }}
  {{- else }}
  type: ClusterIP
  selector:
    app.kubernetes.io/name: spokelet-hub
  ports:
    - name: gateway
      port: {{ int .Values.gateway.port }}
      targetPort: gateway
  {{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.proxy.spokelet.io
  labels:
    {{ include "spokelet.labels" . }}
spec:
  group: proxy.spokelet.io
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: spokelet-gateway
    namespace: open-cluster-management
    port: {{ int .Values.gateway.port }}
{{- end }}
