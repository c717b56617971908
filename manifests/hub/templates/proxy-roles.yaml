# These roles are for the hub's users, and the chart binds them to nobody. Each covers every cluster. To cover only
# some, copy the role and add resourceNames.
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
# This role can read the log of every pod, whatever the cluster's own RBAC says.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:proxy:log
rules:
  - apiGroups: [proxy.spokelet.io]
    resources: [clusters/log]
    verbs: [get]
---
# This role can send requests to a cluster's API server, where the cluster's own RBAC then authorizes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet:proxy:api
rules:
  - apiGroups: [proxy.spokelet.io]
    resources: [clusters/proxy]
    verbs: [get, create, update, patch, delete]
