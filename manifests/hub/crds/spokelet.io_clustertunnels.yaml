---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustertunnels.spokelet.io
spec:
  group: spokelet.io
  names:
    kind: ClusterTunnel
    listKind: ClusterTunnelList
    plural: clustertunnels
    singular: clustertunnel
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replica
      name: Replica
      type: string
    - jsonPath: .spec.connectedAt
      name: Connected
      type: date
    - jsonPath: .spec.disconnectedAt
      name: Disconnected
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              connectedAt:
                format: date-time
                type: string
              disconnectedAt:
                format: date-time
                type: string
              replica:
                type: string
            required:
            - connectedAt
            - replica
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
