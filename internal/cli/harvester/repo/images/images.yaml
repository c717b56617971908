apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata:
  name: ubuntu-noble
spec:
  displayName: Ubuntu 24.04
  sourceType: download
  url: https://images.example.com/ubuntu-24.04.img
---
apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata:
  name: leap-15
spec:
  displayName: openSUSE Leap 15
  sourceType: download
  url: https://images.example.com/leap-15.qcow2
