# An image that someone added by hand, before the repository had it.
apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata: {name: ubuntu-noble, namespace: harvester-public}
spec:
  displayName: ubuntu
  sourceType: download
  url: https://images.example.com/ubuntu-24.04.img
