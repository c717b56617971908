# The installer writes policies in the order of their file names, so this one is last. It then waits until this one
# is enforced, which shows that the API server has loaded them all.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-managedclusters
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.open-cluster-management.io]
        apiVersions: ["*"]
        resources: [managedclusters]
        operations: [CREATE, UPDATE]
  variables:
    - name: reservedNames
      expression: '["addon", "bootstrap", "cluster", "default", "managed-clusters", "openshift", "registration", "work"]'
    - name: reservedPrefixes
      expression: '["kube-", "open-cluster-management", "openshift-"]'
    - name: name
      expression: object.metadata.name
    - name: creating
      expression: request.operation == 'CREATE'
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: "variables.creating ? dyn({}) : oldObject.metadata.?labels.orValue({})"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "variables.creating ? dyn({}) : oldObject.metadata.?annotations.orValue({})"
    # Annotations affect what is delivered, and one asks for a purge, so an agent may write only those with its own
    # prefix.
    - name: ownAnnotationsOnly
      expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
        key.startsWith('agent.open-cluster-management.io/') || variables.annotations[?key] == variables.oldAnnotations[?key]))
    - name: sets
      expression: "[variables.oldLabels, variables.labels].map(side, side[?'cluster.open-cluster-management.io/clusterset'].orValue(''))"
    - name: mayAccept
      expression: >-
        authorizer.group('register.open-cluster-management.io').resource('managedclusters')
        .subresource('accept').name(variables.name).check('update').allowed()
    - name: accepted
      expression: object.?spec.?hubAcceptsClient.orValue(false)
    - name: wasAccepted
      expression: "!variables.creating && oldObject.?spec.?hubAcceptsClient.orValue(false)"
    # The webhook of a stock OCM hub adds this label to every new cluster.
    - name: onlyDefaultSet
      expression: >-
        variables.labels == {'cluster.open-cluster-management.io/clusterset': 'default'} &&
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets')
        .subresource('join').name('default').check('create').allowed()
  validations:
    # Names are checked only on creation, so that a cluster from before this
    # policy can still be changed and deleted.
    - expression: "!variables.creating || variables.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')"
      message: "invalid cluster name: use 1 to 63 lower-case letters, digits and hyphens, with no hyphen first or last"
    - expression: >-
        !variables.creating || !(variables.name in variables.reservedNames ||
        variables.reservedPrefixes.exists(prefix, variables.name.startsWith(prefix)))
      message: "invalid cluster name: it is reserved for a role, group or namespace of the hub; choose another"
    - expression: "!variables.accepted || variables.wasAccepted || variables.mayAccept"
      reason: Forbidden
      message: accepting a cluster takes the right to update managedclusters/accept in the group register.open-cluster-management.io
    - expression: >-
        !variables.creating ||
        (size(variables.labels) == 0 || variables.onlyDefaultSet) &&
        variables.ownAnnotationsOnly && object.?spec.?leaseDurationSeconds.orValue(0) in [0, 60] &&
        size(object.?spec.?taints.orValue([])) == 0 &&
        size(object.metadata.?finalizers.orValue([])) == 0 &&
        size(object.metadata.?ownerReferences.orValue([])) == 0 ||
        authorizer.requestResource.check('update').allowed() ||
        authorizer.requestResource.check('patch').allowed()
      reason: Forbidden
      message: setting a new cluster's labels, annotations, taints, lease duration, finalizers or ownerReferences takes the right to update it
    - expression: >-
        variables.creating || !request.userInfo.username.startsWith('system:open-cluster-management:') ||
        variables.accepted == variables.wasAccepted &&
        variables.labels == variables.oldLabels && variables.ownAnnotationsOnly &&
        object.?spec.?taints.orValue([]) == oldObject.?spec.?taints.orValue([]) &&
        object.?spec.?leaseDurationSeconds.orValue(0) == oldObject.?spec.?leaseDurationSeconds.orValue(0) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      reason: Forbidden
      message: an agent may not change its cluster's acceptance, labels, annotations, taints, lease duration, finalizers or ownerReferences
    - expression: >-
        variables.labels[?'spokelet.io/client-key'] == variables.oldLabels[?'spokelet.io/client-key'] || variables.mayAccept
      reason: Forbidden
      message: setting a cluster's client id takes the right to update managedclusters/accept in the group register.open-cluster-management.io
    - expression: >-
        variables.sets[0] == variables.sets[1] || variables.sets.all(name, name == '' ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets')
        .subresource('join').name(name).check('create').allowed())
      reason: Forbidden
      message: moving a cluster between sets takes the right to create managedclustersets/join for both
    - expression: >-
        object.?spec.?managedClusterClientConfigs.orValue([]).all(config, config.url.startsWith('https://') ||
        !variables.creating && config in oldObject.?spec.?managedClusterClientConfigs.orValue([]))
      message: a cluster's URL must start with https://
    - expression: >-
        variables.creating || object.?spec.?taints.orValue([]).all(taint, oldObject.?spec.?taints.orValue([]).all(old,
        old.key != taint.key || old.effect != taint.effect || old.?value.orValue('') != taint.?value.orValue('') ||
        [old, taint].exists(side, side.?timeAdded.orValue(null) == null) || old.timeAdded == taint.timeAdded))
      message: a taint's timeAdded cannot be changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spokelet-managedclusters
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: spokelet-managedclusters
  validationActions: [Deny]
