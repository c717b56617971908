apiVersion: v1
kind: Namespace
metadata:
  name: hello
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
  namespace: hello
data:
  index.html: Hello from the hub
---
apiVersion: v1
kind: Service
metadata:
  name: hello
  namespace: hello
spec:
  selector:
    app: hello
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
  namespace: hello
spec:
  # The demo's clusters have no nodes, so with any replicas this is never Ready.
  replicas: 0
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: web
          image: busybox
          command: [httpd, -f, -p, "8080", -h, /www]
          volumeMounts:
            - name: pages
              mountPath: /www
      volumes:
        - name: pages
          configMap:
            name: hello
