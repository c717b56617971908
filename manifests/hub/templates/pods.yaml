{{- $namespace := "open-cluster-management" }}
{{- $args := list }}
{{- if .Values.gateway.enabled }}
{{- $args = list "--gateway-addr=:8443" "--gateway-advertise=[$(POD_IP)]:8443" }}
{{- end }}
{{- range .Values.gateway.agentNetworks }}
{{- $args = append $args (print "--agent-networks=" .) }}
{{- end }}
{{- if not .Values.external }}
{{- include "spokelet.workload" (dict "root" . "namespace" $namespace "name" "spokelet-hub" "kind" "Deployment"
  "command" (list "spokelet-hub") "args" (concat $args .Values.extraArgs) "ready" "/readyz"
  "resources" .Values.resources "env" list "ports" (dict "gateway" 8443) "secret" "") }}
{{- end }}
{{- include "spokelet.monitoring" (dict "root" . "namespace" $namespace) }}
