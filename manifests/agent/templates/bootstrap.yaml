{{- define "spokelet.bootstrapKubeconfig" -}}
apiVersion: v1
kind: Config
clusters:
  - name: hub
    cluster:
      server: {{ required "set hub.server to the hub's address" .server | toJson }}
      {{- with .caData }}
      certificate-authority-data: {{ toJson . }}
      {{- end }}
users:
  - name: bootstrap
    user:
      token: {{ toJson .token }}
contexts:
  - name: bootstrap
    context: {cluster: hub, user: bootstrap}
current-context: bootstrap
{{ end }}

{{- if .Values.hub.token }}
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap-hub-kubeconfig
  namespace: open-cluster-management-agent
  annotations:
    helm.sh/resource-policy: keep
data:
  kubeconfig: {{ include "spokelet.bootstrapKubeconfig" .Values.hub | b64enc }}
{{- end }}
