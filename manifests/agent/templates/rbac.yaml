apiVersion: v1
kind: ServiceAccount
metadata:
  name: spokelet
  namespace: open-cluster-management-agent
---
# The agent applies whatever the hub sends, roles and CRDs included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spokelet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: spokelet
    namespace: open-cluster-management-agent
