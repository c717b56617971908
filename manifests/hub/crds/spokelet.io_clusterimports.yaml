---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterimports.spokelet.io
spec:
  group: spokelet.io
  names:
    kind: ClusterImport
    listKind: ClusterImportList
    plural: clusterimports
    singular: clusterimport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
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
              clusterName:
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              external:
                type: boolean
              image:
                maxLength: 1024
                type: string
              kubeconfigSecret:
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              labels:
                additionalProperties:
                  type: string
                maxProperties: 100
                type: object
              values:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - kubeconfigSecret
            type: object
            x-kubernetes-validations:
            - message: 'an external agent has no image: give one of the two'
              rule: '!(has(self.image) && has(self.external) && self.external)'
          status:
            properties:
              clusterName:
                type: string
              credential:
                type: string
              installedAt:
                format: date-time
                type: string
              message:
                type: string
              observedGeneration:
                format: int64
                type: integer
              state:
                enum:
                - Waiting
                - Installing
                - Joining
                - Imported
                - Failed
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
