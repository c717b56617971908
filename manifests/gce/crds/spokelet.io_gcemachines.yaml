---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gcemachines.spokelet.io
spec:
  group: spokelet.io
  names:
    kind: GCEMachine
    listKind: GCEMachineList
    plural: gcemachines
    singular: gcemachine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.instance.internalIP
      name: Internal-IP
      type: string
    - jsonPath: .status.instance.externalIP
      name: External-IP
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.zone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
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
              clusterLabels:
                additionalProperties:
                  type: string
                maxProperties: 64
                type: object
              clusterName:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              diskSizeGB:
                format: int64
                maximum: 65536
                minimum: 10
                type: integer
              diskType:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              image:
                maxLength: 256
                pattern: ^projects/[a-z][-a-z0-9.:]*/global/images/(family/)?[a-z][-a-z0-9]*$
                type: string
              kubernetesVersion:
                maxLength: 16
                pattern: ^v?1\.(3[1-9]|[4-9][0-9])\.(0|[1-9][0-9]*)$
                type: string
              machineType:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              network:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              podNetwork:
                properties:
                  cidr:
                    format: cidr
                    maxLength: 43
                    type: string
                    x-kubernetes-validations:
                    - message: 'kubeadm gives each node a /24 of it: use an IPv4 range
                        from /8 to /24, such as 10.244.0.0/16'
                      rule: self.matches('^[0-9.]+/([89]|1[0-9]|2[0-4])$')
                  sha256:
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                  url:
                    maxLength: 2048
                    pattern: ^https://[!-~]+$
                    type: string
                required:
                - cidr
                - url
                type: object
              project:
                maxLength: 128
                pattern: ^([a-z][-a-z0-9.]*:)?[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              publicAddress:
                type: boolean
              role:
                enum:
                - control-plane
                - node
                type: string
              serviceAccount:
                maxLength: 254
                pattern: ^[-a-z0-9.]+@[-a-z0-9.]+$
                type: string
              subnetwork:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              tags:
                items:
                  maxLength: 63
                  pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              unshielded:
                type: boolean
              zone:
                maxLength: 63
                pattern: ^[a-z][-a-z0-9]*-[a-z0-9]+$
                type: string
            required:
            - clusterName
            - image
            - kubernetesVersion
            - machineType
            - project
            - role
            - zone
            type: object
            x-kubernetes-validations:
            - message: 'clusterName, role and project cannot change: delete this machine,
                and create another'
              rule: self.clusterName == oldSelf.clusterName && self.role == oldSelf.role
                && self.project == oldSelf.project
            - message: a control plane needs a podNetwork, and a node takes none
              rule: (self.role == 'control-plane') == has(self.podNetwork)
            - message: only a control plane takes clusterLabels
              rule: self.role == 'control-plane' || !has(self.clusterLabels)
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failure:
                properties:
                  count:
                    format: int32
                    type: integer
                  message:
                    type: string
                  retryAt:
                    format: date-time
                    type: string
                required:
                - count
                - message
                - retryAt
                type: object
              instance:
                properties:
                  created:
                    type: boolean
                  externalIP:
                    type: string
                  id:
                    type: string
                  internalIP:
                    type: string
                  joined:
                    type: boolean
                  nodeName:
                    type: string
                  operation:
                    type: string
                  project:
                    type: string
                  requestID:
                    type: string
                  sentAt:
                    format: date-time
                    type: string
                  specHash:
                    type: string
                  tokenExpires:
                    format: date-time
                    type: string
                  tokenRevoked:
                    type: boolean
                  zone:
                    type: string
                required:
                - nodeName
                - project
                - requestID
                - specHash
                - tokenExpires
                - zone
                type: object
              replacing:
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name is also the instance''s and starts the Node''s: use 1
            to 54 lower-case letters, digits and hyphens, with a letter first and
            no hyphen last'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,52}[a-z0-9])?$')
        - message: 'a control plane cannot change while it has an instance: replacing
            that would destroy the cluster''s only etcd. Create another cluster, or
            delete this machine first'
          rule: self.spec.role == 'node' || self.spec == oldSelf.spec || !has(oldSelf.status)
            || !has(oldSelf.status.instance)
    served: true
    storage: true
    subresources:
      status: {}
