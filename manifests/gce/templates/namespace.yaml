apiVersion: v1
kind: Namespace
metadata:
  name: spokelet-gce
  annotations:
    helm.sh/resource-policy: keep
