# Join tokens authenticate as this service account. Its only rights are those needed to ask to join.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent-registration-bootstrap
  namespace: open-cluster-management
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: open-cluster-management:bootstrap
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [create, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: open-cluster-management:bootstrap:agent-registration
  annotations:
    spokelet.io/shared: "true"
    helm.sh/resource-policy: keep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: open-cluster-management:bootstrap
subjects:
  - kind: ServiceAccount
    name: agent-registration-bootstrap
    namespace: open-cluster-management
---
# `clusteradm join` looks here for the hub's CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokelet:cluster-info
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spokelet:cluster-info
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spokelet:cluster-info
subjects:
  - kind: ServiceAccount
    name: agent-registration-bootstrap
    namespace: open-cluster-management
