# Roles for the hub's users, bound to nobody. Each covers every cluster; a copy
# with resourceNames covers only those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:proxy:info
rules:
  - apiGroups: [proxy.spokelet.io]
    resources: [clusters/info]
    verbs: [get]
  - apiGroups: [internal.open-cluster-management.io]
    resources: [managedclusterinfos]
    verbs: [get, list, watch]
---
# The log of every pod, whatever the cluster's own RBAC says.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:proxy:log
rules:
  - apiGroups: [proxy.spokelet.io]
    resources: [clusters/log]
    verbs: [get]
---
# The way to a cluster's API, where its own RBAC decides.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:proxy:api
rules:
  - apiGroups: [proxy.spokelet.io]
    resources: [clusters/proxy]
    verbs: [get, create, update, patch, delete]
