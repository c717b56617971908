# This policy rejects a CSR from a join token or an agent if spokelet-hub could not deny or delete it, or if it would
# slow down clients that list CSRs. spokelet-hub denies all other invalid CSRs, because a policy cannot parse the
# subject of a request.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-certificate-requests
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ["*"]
        resources: [certificatesigningrequests]
        operations: [CREATE]
  matchConditions:
    - name: token-or-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:open-cluster-management:agent-registration-bootstrap' ||
        request.userInfo.username.matches('^system:open-cluster-management:[^:]+:[^:]+$') ||
        request.userInfo.?groups.orValue([]).exists(group,
        group in ['system:bootstrappers:managedcluster', 'system:open-cluster-management:managed-clusters'])
  variables:
    - name: byAgent
      expression: >-
        request.userInfo.username.startsWith('system:open-cluster-management:') ||
        'system:open-cluster-management:managed-clusters' in request.userInfo.?groups.orValue([])
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: namedAfterUser
      expression: object.metadata.name == request.userInfo.username
  validations:
    - expression: >-
        object.spec.signerName == 'kubernetes.io/kube-apiserver-client' ||
        variables.byAgent && 'open-cluster-management.io/addon-name' in variables.labels
      reason: Forbidden
      message: a join token or an agent may use only the signer kubernetes.io/kube-apiserver-client, except for an add-on
    # The request is in base64 here, so 10924 characters are 8 KiB.
    - expression: >-
        size(object.spec.request) <= 10924 && size(object.metadata.name) <= 253 &&
        size(object.metadata.?generateName.orValue('')) <= 253 && size(variables.labels) <= 16 &&
        size(variables.annotations) <= 8 && variables.annotations.all(key, size(variables.annotations[key]) <= 4096)
      message: >-
        the CSR is too large: a join token or an agent may submit a request of 8 KiB, with a name of 253 characters,
        16 labels, and 8 annotations of 4,096 characters each
    - expression: >-
        size(object.metadata.?finalizers.orValue([])) == 0 && size(object.metadata.?ownerReferences.orValue([])) == 0
      reason: Forbidden
      message: a join token or an agent may not set a CSR's finalizers or ownerReferences
    # Every agent certificate may create CSRs, even a retired one. This rule limits an agent that has no other rights
    # to a single CSR.
    - expression: >-
        !variables.byAgent || variables.namedAfterUser ||
        authorizer.group('register.open-cluster-management.io').resource('managedclusters')
        .subresource('clientcertificates').check('renew').allowed()
      reason: Forbidden
      message: an agent that the hub does not accept may submit only one CSR, which is named after its user
    - expression: variables.namedAfterUser || !object.metadata.name.startsWith('system:open-cluster-management:')
      reason: Forbidden
      message: only an agent itself may submit the CSR that is named after its user
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spokelet-certificate-requests
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: spokelet-certificate-requests
  validationActions: [Deny]
---
# spokelet-hub checks an add-on's CSR against the registrations in the add-on's
# status. Agents write that status too, so they must not add to those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-addon-registrations
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [addon.open-cluster-management.io]
        apiVersions: ["*"]
        resources: [managedclusteraddons/status]
        operations: [UPDATE]
  matchConditions:
    - name: agent
      expression: request.userInfo.username.matches('^system:open-cluster-management:[^:]+:[^:]+$')
  variables:
    # The old registrations and the new, each as [signer, user, groups, units].
    # In v1beta1 a registration's type names the field that has these.
    - name: sides
      expression: >-
        [dyn(oldObject), dyn(object)].map(side, side.?status.?registrations.orValue([])
        .map(r, r.?type.hasValue() ? r[?r.type].orValue({}) : r)
        .map(r, [dyn(r.?signerName.orValue('')), dyn(r.?subject.?user.orValue('')), dyn(r.?subject.?groups.orValue([])),
        dyn(r.?subject.?organizationUnits.or(r.?subject.?organizationUnit).orValue([]))]))
    # An agent writes this user name into the status of an add-on that gets a token instead of a certificate.
    - name: account
      expression: "'system:serviceaccount:' + object.metadata.namespace + ':' + object.metadata.name + '-agent'"
  validations:
    - expression: >-
        variables.sides[1].all(new, variables.sides[0].exists(old, new == old ||
        new[0] == old[0] && new[1] == variables.account && size(new[2]) == 0 && size(new[3]) == 0))
      reason: Forbidden
      message: an agent may not change the signers or subjects that an add-on registers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: spokelet-addon-registrations
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: spokelet-addon-registrations
  validationActions: [Deny]
