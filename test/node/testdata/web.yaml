apiVersion: v1
kind: Namespace
metadata: {name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: web}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: spokelet.invalid/busybox:test
          stdin: true
          command:
            - sh
            - -c
            - |
              if [ ! -e /data/index.html ]; then echo served >/data/index.html; echo first life; exit 1; fi
              httpd -p 8000 -h /data
              echo one; echo two; echo three
              while read -r line; do echo "heard $line"; done
          readinessProbe:
            httpGet: {path: /, port: 8000}
            periodSeconds: 1
          volumeMounts: [{name: data, mountPath: /data}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes: [{name: data, emptyDir: {}}]
