{{- $import := .Values.import }}
{{- $image := ternary "" ($import.image | default .Values.image) $import.external }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: spokelet-import
  namespace: open-cluster-management
data:
  settings.json: {{ dict "hubAPIServer" $import.hubAPIServer "caData" $import.caData "externalHub" .Values.external
    "image" $image "external" $import.external "values" $import.values | toJson | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokelet-import
rules:
  - apiGroups: [spokelet.io]
    resources: [clusterimports]
    verbs: [list, watch, create]
  - apiGroups: [spokelet.io]
    resources: [clusterimports/status]
    verbs: [update]
  - apiGroups: [spokelet.io]
    resources: [clusteridentities]
    verbs: [get]
  # The hub may get a Secret by name, but cannot list Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [spokelet-import, cluster-info, hub-ca, kube-root-ca.crt]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusters.cluster.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spokelet-import
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spokelet-import
subjects:
  - kind: ServiceAccount
    name: spokelet-hub
    namespace: open-cluster-management

{{- /* The hub acts with its own rights, so whoever asks for an import must have them too. */}}
{{- define "spokelet.importRights" -}}
- expression: >-
    authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secret).check('get').allowed()
  reason: Forbidden
  message: importing a cluster takes the right to get its kubeconfig's Secret
- expression: >-
    authorizer.group('register.open-cluster-management.io').resource('managedclusters')
    .subresource('accept').name(variables.cluster).check('update').allowed()
  reason: Forbidden
  message: importing a cluster takes the right to update managedclusters/accept in the group register.open-cluster-management.io
- expression: >-
    authorizer.group('cluster.open-cluster-management.io').resource('managedclusters').name(variables.cluster).check('update').allowed()
  reason: Forbidden
  message: importing a cluster takes the right to update its ManagedCluster
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-import
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [spokelet.io]
        apiVersions: ["*"]
        resources: [clusterimports, clusterimports/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A change to the status is checked too, because the status decides whether the hub imports again.
    - name: asks
      expression: >-
        request.operation == 'CREATE' || object.spec != oldObject.spec ||
        object.?status.orValue({}) != oldObject.?status.orValue({})
  variables:
    - name: secret
      expression: object.spec.kubeconfigSecret
    - name: cluster
      expression: object.spec.?clusterName.orValue(object.metadata.name)
    - name: set
      expression: object.spec.?labels.orValue({})[?'cluster.open-cluster-management.io/clusterset'].orValue('')
  validations:
    {{- include "spokelet.importRights" . | nindent 4 }}
    - expression: >-
        variables.set == '' || request.operation == 'UPDATE' && object.spec == oldObject.spec ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets')
        .subresource('join').name(variables.set).check('create').allowed()
      reason: Forbidden
      message: putting a cluster in a set takes the right to create managedclustersets/join
    - expression: request.operation == 'CREATE' || oldObject.?status.?state.orValue('') != 'Imported'
      message: this import is over, and changing it would have no effect; change the ManagedCluster, or create another ClusterImport
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spokelet-import-cluster-api
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        spokelet.io/import: "true"
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [clusters]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: opted-in
      expression: object.metadata.?labels.orValue({})[?'spokelet.io/import'].orValue('') == 'true'
    # Removing the annotation spokelet.io/import-created asks for an import, just as adding the label does.
    - name: asks
      expression: >-
        request.operation == 'CREATE' ||
        oldObject.metadata.?labels.orValue({})[?'spokelet.io/import'].orValue('') != 'true' ||
        oldObject.metadata.?annotations.orValue({})[?'spokelet.io/import-created'].orValue('') !=
        object.metadata.?annotations.orValue({})[?'spokelet.io/import-created'].orValue('')
  variables:
    - name: secret
      expression: object.metadata.name + '-kubeconfig'
    - name: cluster
      expression: object.metadata.name
  validations:
    {{- include "spokelet.importRights" . | nindent 4 }}
{{- range list "spokelet-import" "spokelet-import-cluster-api" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
