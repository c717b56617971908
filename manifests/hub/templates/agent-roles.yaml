# What an accepted agent may do in its own cluster's namespace, where
# spokelet-hub binds these roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: open-cluster-management:managedcluster:registration
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [managed-cluster-lease]
    verbs: [update]
  - apiGroups: [addon.open-cluster-management.io]
    resources: [managedclusteraddons]
    verbs: [get, list, watch]
  - apiGroups: [addon.open-cluster-management.io]
    resources: [managedclusteraddons/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: open-cluster-management:managedcluster:work
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks/status]
    verbs: [patch, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch, update]
---
# The group of all agents has two rights, which retired certificates keep. The first is to create a CSR, with which
# an agent shows its certificate to a hub that has no record of approving it. An admission policy limits an agent
# that has no other rights to one CSR.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:show-certificate
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spokelet:show-certificate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spokelet:show-certificate
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:open-cluster-management:managed-clusters
---
# The second right of the group of all agents is to read the hub's CAs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokelet:hub-ca
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spokelet:hub-ca
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spokelet:hub-ca
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:open-cluster-management:managed-clusters
