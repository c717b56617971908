apiVersion: v1
kind: ConfigMap
metadata:
  name: guest-agent
  labels:
    harvesterhci.io/cloud-init-template: user
data:
  cloudInit: |
    #cloud-config
    packages: [qemu-guest-agent]
    runcmd:
      - [systemctl, enable, --now, qemu-guest-agent]
