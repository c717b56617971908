apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: two-replicas
provisioner: driver.longhorn.io
allowVolumeExpansion: true
parameters:
  numberOfReplicas: "2"
  migratable: "true"
