{{- define "spokelet.bootstrapKubeconfig" -}}
{{- $first := . }}
{{- $entrances := concat (list .) (.fallbacks | default list) }}
apiVersion: v1
kind: Config
clusters:
  {{- range $i, $hub := $entrances }}
  - name: {{ ternary "hub" (print "fallback-" $i) (eq $i 0) }}
    cluster:
      server: {{ required "set hub.server to the hub's address" $hub.server | toJson }}
      {{- with get $hub "caData" | default $first.caData }}
      certificate-authority-data: {{ toJson . }}
      {{- end }}
  {{- end }}
users:
  {{- range $i, $hub := $entrances }}
  - name: {{ ternary "bootstrap" (print "fallback-" $i) (eq $i 0) }}
    user:
      token: {{ get $hub "token" | default $first.token | toJson }}
  {{- end }}
contexts:
  - name: bootstrap
    context: {cluster: hub, user: bootstrap}
  {{- range $i := untilStep 1 (len $entrances) 1 }}
  - name: fallback-{{ $i }}
    context: {cluster: fallback-{{ $i }}, user: fallback-{{ $i }}}
  {{- end }}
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
  {{- with .Values.hub.clientID }}
  client-id: {{ b64enc . }}
  {{- end }}
{{- end }}
