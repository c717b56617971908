{{- if not .Values.external }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spokelet
  namespace: open-cluster-management-agent
  labels:
    app.kubernetes.io/name: spokelet
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: spokelet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spokelet
    spec:
      serviceAccountName: spokelet
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: spokelet
          image: {{ required "set image to one that holds spokelet (there is no public one), or set external" .Values.image | quote }}
          command: [spokelet, agent, --cluster-name, {{ quote .Values.clusterName }}, "--health-addr=:8080"]
          args:
            - --tunnel={{ .Values.proxy.tunnel }}
            {{- with .Values.proxy.port }}
            - --proxy-addr=:{{ int . }}
            {{- end }}
            {{- with .Values.proxy.advertise }}
            - {{ printf "--proxy-advertise=%s" . | quote }}
            {{- end }}
          ports:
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
