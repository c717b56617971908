defaultNamespace: harvester-public
