defaultNamespace: longhorn-system
