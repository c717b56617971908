---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusteridentities.spokelet.io
spec:
  group: spokelet.io
  names:
    kind: ClusterIdentity
    listKind: ClusterIdentityList
    plural: clusteridentities
    singular: clusteridentity
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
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
              clusterUID:
                type: string
              hubUID:
                type: string
              keys:
                items:
                  type: string
                type: array
              retired:
                items:
                  type: string
                type: array
              user:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
