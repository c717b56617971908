apiVersion: v1
kind: Namespace
metadata:
  name: open-cluster-management-agent
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
