# The controller acts with its own rights, so a user who writes a GCEMachine must have matching ones.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-gce-machines
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [spokelet.io]
        apiVersions: ["*"]
        resources: [gcemachines]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # A change to the owner references is checked too, because the garbage collector deletes a machine when its owner
    # is deleted.
    - name: directs
      expression: >-
        request.operation != 'UPDATE' || object.spec != oldObject.spec ||
        object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([]) ||
        object.metadata.?annotations[?'spokelet.io/destroy-workloads'].orValue('') !=
        oldObject.metadata.?annotations[?'spokelet.io/destroy-workloads'].orValue('')
  variables:
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: spec
      expression: "variables.deleting ? oldObject.spec : object.spec"
    - name: node
      expression: variables.spec.role == 'node'
    - name: inviting
      expression: "!variables.node && !variables.deleting"
    - name: destroying
      expression: >-
        variables.deleting || has(object.metadata.ownerReferences) ||
        object.metadata.?annotations[?'spokelet.io/destroy-workloads'].hasValue()
    - name: set
      expression: variables.spec.?clusterLabels[?'cluster.open-cluster-management.io/clusterset'].orValue('')
  validations:
    - expression: authorizer.group('spokelet.io').resource('gceprojects').name(variables.spec.project).check('use').allowed()
      reason: Forbidden
      message: a machine takes the right to use its project, as gceprojects in the group spokelet.io
    - expression: >-
        variables.deleting || !has(variables.spec.serviceAccount) ||
        authorizer.group('spokelet.io').resource('gceserviceaccounts').name(variables.spec.serviceAccount).check('use').allowed()
      reason: Forbidden
      message: a serviceAccount takes the right to use it, as gceserviceaccounts in the group spokelet.io
    - expression: >-
        !variables.node ||
        authorizer.group('work.open-cluster-management.io').resource('manifestworks').namespace(variables.spec.clusterName).check('create').allowed()
      reason: Forbidden
      message: adding, changing or removing a node takes the right to create manifestworks in its cluster's namespace
    - expression: >-
        !variables.inviting ||
        authorizer.group('register.open-cluster-management.io').resource('managedclusters')
        .subresource('accept').name(variables.spec.clusterName).check('update').allowed()
      reason: Forbidden
      message: a control plane gets its cluster accepted, which takes the right to update managedclusters/accept in the group register.open-cluster-management.io
    - expression: >-
        !variables.inviting || !has(variables.spec.clusterLabels) ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclusters').name(variables.spec.clusterName).check('update').allowed()
      reason: Forbidden
      message: clusterLabels take the right to update the ManagedCluster
    - expression: >-
        !variables.inviting || variables.set == '' ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets')
        .subresource('join').name(variables.set).check('create').allowed()
      reason: Forbidden
      message: a cluster set's label takes the right to create managedclustersets/join for that set
    - expression: >-
        variables.node || !variables.destroying ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclusters').name(variables.spec.clusterName).check('delete').allowed()
      reason: Forbidden
      message: deleting a control plane, or preparing that, takes the right to delete its ManagedCluster
---
# Kubernetes deletes machines along with their CRD. Their instances stay, but nothing manages them any more.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-gce-crd
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
  validations:
    - expression: oldObject.metadata.name != 'gcemachines.spokelet.io'
      reason: Forbidden
      message: >-
        deleting this CRD would delete every machine, and leave their instances running unmanaged;
        if you mean that, first delete the ValidatingAdmissionPolicy spokelet-gce-crd
{{- range list "machines" "crd" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spokelet-gce-{{ . }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: spokelet-gce-{{ . }}
  validationActions: [Deny]
{{- end }}
