# Stand-ins for what Harvester and Longhorn install.
apiVersion: v1
kind: Namespace
metadata: {name: harvester-public}
---
apiVersion: v1
kind: Namespace
metadata: {name: longhorn-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachineimages.harvesterhci.io}
spec:
  group: harvesterhci.io
  scope: Namespaced
  names: {kind: VirtualMachineImage, plural: virtualmachineimages}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: recurringjobs.longhorn.io}
spec:
  group: longhorn.io
  scope: Namespaced
  names: {kind: RecurringJob, plural: recurringjobs}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
