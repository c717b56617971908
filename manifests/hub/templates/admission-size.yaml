# Keeps a ManagedCluster well below etcd's limit of 1.5 MiB. If an agent could
# fill it, the writes that deny or delete the cluster would no longer fit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-cluster-size
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.open-cluster-management.io]
        apiVersions: ["*"]
        resources: [managedclusters, managedclusters/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: token-or-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:open-cluster-management:agent-registration-bootstrap' ||
        request.userInfo.username.startsWith('system:open-cluster-management:') ||
        request.userInfo.?groups.orValue([]).exists(group,
        group in ['system:bootstrappers:managedcluster', 'system:open-cluster-management:managed-clusters'])
  variables:
    # A client can write managedFields, and the time to format them grows with
    # their depth. The API server's own entries have at most six levels.
    - name: shallow
      expression: >-
        dyn(object.metadata).?managedFields.orValue([]).map(entry, entry.?fieldsV1.orValue({})).all(f,
        f.all(a, f[a].all(b, f[a][b].all(c, f[a][b][c].all(d, f[a][b][c][d].all(e,
        f[a][b][c][d][e].all(g, size(f[a][b][c][d][e][g]) == 0)))))))
    # CEL cannot encode JSON, and its size() counts characters rather than bytes. So these variables estimate the
    # size: they format the object as text that resembles JSON, and count six bytes for each character that JSON may
    # escape or that is not ASCII.
    - name: text
      expression: "'%s'.format([dyn(object)])"
    - name: bytes
      expression: size(variables.text) + 5 * size(variables.text.findAll(r'[<>&\\]|[^ -~]'))
    - name: oldText
      expression: "'%s'.format([dyn(oldObject)])"
    - name: oldBytes
      expression: size(variables.oldText) + 5 * size(variables.oldText.findAll(r'[<>&\\]|[^ -~]'))
  validations:
    - expression: variables.shallow
      message: the ManagedCluster's metadata.managedFields are nested too deeply
    # A cluster that is already larger may stay as large, or shrink.
    - expression: >-
        !variables.shallow ? true :
        variables.bytes <= 768000 || oldObject != null && variables.bytes <= variables.oldBytes
      message: >-
        the ManagedCluster is too large: an agent or a join token may grow it to 768,000 bytes;
        shorten its status, annotations or client configs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spokelet-cluster-size
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: spokelet-cluster-size
  validationActions: [Deny]
