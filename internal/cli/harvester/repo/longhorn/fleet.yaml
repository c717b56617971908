defaultNamespace: longhorn-system
dependsOn:
  - name: harvester-storage
