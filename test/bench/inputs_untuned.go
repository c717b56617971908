package main

import "fmt"

// widgets fills each work with n custom resources.
func widgets(n int) contents {
	return func(s source) []manifest {
		manifests := make([]manifest, n)
		for i := range manifests {
			parts := make([]fields, 10)
			for j := range parts {
				parts[j] = fields{"name": fmt.Sprint("part-", j), "size": j + 1, "key": s.noise(64)}
			}
			manifests[i] = s.object(inputGroup+"/v1", "Widget", namespace, fmt.Sprintf("%s-%d", s.work, i),
				fields{"spec": fields{"parts": parts}})
		}
		return manifests
	}
}

// oneDeployment sets Kubernetes' controllers to work too, though no pod runs.
func oneDeployment(s source) []manifest { return []manifest{s.deployment(namespace, s.work)} }

func (s source) deployment(namespace, name string) manifest {
	return s.object("apps/v1", "Deployment", namespace, name, parse(`
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      securityContext: {runAsNonRoot: true}
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: app
          image: example.invalid/app:1
          args: [--listen, ":8080"]
          env: [{name: REVISION, value: %[2]q}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /readyz, port: http}}
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}
          volumeMounts: [{name: scratch, mountPath: /tmp}]`, name, s.noise(32)))
}

const tenants = 10

// tenantKinds is what each tenant's namespace holds, beside a Deployment.
var tenantKinds = []struct{ apiVersion, kind, body string }{
	{"v1", "ServiceAccount", `{}`},
	{"v1", "ConfigMap", `data: {mode: steady}`},
	{"v1", "Secret", `data: {key: c2FtcGxl}`},
	{"v1", "Service", `spec: {selector: {app: app}, ports: [{name: http, port: 80, targetPort: http}]}`},
	{"v1", "LimitRange", `spec: {limits: [{type: Container, default: {memory: 256Mi}}]}`},
	{"v1", "PersistentVolumeClaim", `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`},
	{"rbac.authorization.k8s.io/v1", "Role", `rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list]}]`},
	{
		"rbac.authorization.k8s.io/v1",
		"RoleBinding",
		`{subjects: [{kind: ServiceAccount, name: app}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app}}`,
	},
	{"networking.k8s.io/v1", "NetworkPolicy", `spec: {podSelector: {matchLabels: {app: app}}, policyTypes: [Ingress]}`},
	{"networking.k8s.io/v1", "Ingress", `spec: {defaultBackend: {service: {name: app, port: {name: http}}}}`},
	{"policy/v1", "PodDisruptionBudget", `spec: {maxUnavailable: 1, selector: {matchLabels: {app: app}}}`},
	{
		"batch/v1",
		"CronJob",
		`spec: {schedule: "0 3 * * *", suspend: true, jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "example.invalid/job:1"}]}}}}}`,
	},
	{inputGroup + "/v1", "Widget", `spec: {parts: [{name: one, size: 1}]}`},
}

func manyKinds(s source) (manifests []manifest) {
	for i := range tenants {
		tenant := fmt.Sprint("tenant-", i)
		manifests = append(manifests, s.object("v1", "Namespace", "", tenant, fields{}), s.deployment(tenant, "app"))
		for _, k := range tenantKinds {
			manifests = append(manifests, s.object(k.apiVersion, k.kind, tenant, "app", parse("%s", k.body)))
		}
	}
	return manifests
}

const largeCRDBytes = 400_000

// largeCRD is, like the large ones in use, nested objects whose fields have long descriptions.
func largeCRD(s source) []manifest {
	described := func(kind string, properties fields) fields {
		schema := fields{"type": kind, "description": s.noise(160)}
		if properties != nil {
			schema["properties"] = properties
		}
		return schema
	}
	sections := fields{}
	for size := 0; size < largeCRDBytes; {
		leaves := fields{}
		for i := range 20 {
			leaves[fmt.Sprint("field", i)] = described("string", nil)
		}
		section := described("object", leaves)
		sections[fmt.Sprint("section", len(sections))] = section
		size += len(encode(section))
	}
	return []manifest{s.crd("Gadget", "gadgets", described("object", fields{"spec": described("object", sections)}))}
}
