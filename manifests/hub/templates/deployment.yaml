{{- if not .Values.external }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spokelet-hub
  namespace: open-cluster-management
  labels:
    app.kubernetes.io/name: spokelet-hub
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: spokelet-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spokelet-hub
    spec:
      serviceAccountName: spokelet-hub
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: spokelet-hub
          image: {{ required "set image to one that holds spokelet-hub (there is no public one), or set external" .Values.image | quote }}
          command: [spokelet-hub, "--health-addr=:8080"]
          args:
            - --gateway-addr=:8443
            - --gateway-advertise=[$(POD_IP)]:8443
            {{- range .Values.gateway.agentNetworks }}
            - {{ printf "--agent-networks=%s" . | quote }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - name: gateway
              containerPort: 8443
            - name: health
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
{{- end }}
