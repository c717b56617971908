---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedclusterinfos.internal.open-cluster-management.io
spec:
  group: internal.open-cluster-management.io
  names:
    kind: ManagedClusterInfo
    listKind: ManagedClusterInfoList
    plural: managedclusterinfos
    singular: managedclusterinfo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.kubeVendor
      name: Distribution
      type: string
    - jsonPath: .status.cloudVendor
      name: Cloud
      type: string
    - jsonPath: .status.nodeCount
      name: Nodes
      type: integer
    - jsonPath: .status.readyNodeCount
      name: Ready
      type: integer
    name: v1beta1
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
              loggingCA:
                format: byte
                type: string
            type: object
          status:
            properties:
              agentVersion:
                type: string
              claims:
                items:
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
              cloudVendor:
                type: string
              clusterID:
                type: string
              kubeVendor:
                type: string
              loggingEndpoint:
                properties:
                  ip:
                    type: string
                required:
                - ip
                type: object
              loggingPort:
                properties:
                  port:
                    format: int32
                    type: integer
                required:
                - port
                type: object
              nodeCount:
                format: int32
                type: integer
              nodeList:
                items:
                  properties:
                    capacity:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    conditions:
                      items:
                        properties:
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - status
                        - type
                        type: object
                      type: array
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    name:
                      type: string
                  required:
                  - capacity
                  - name
                  type: object
                type: array
              readyNodeCount:
                format: int32
                type: integer
              version:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
