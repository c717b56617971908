package sandbox

import (
	"slices"
	"strconv"
	"strings"
)

func (c *Cluster) apiServerArgs() []string {
	args := []string{
		"--etcd-servers=" + c.etcd.url,
		"--secure-port=" + strconv.Itoa(c.port),
		// Service IPs are on loopback too, so a webhook or an APIService cannot make the API server leave this machine.
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--service-cluster-ip-range=127.96.0.0/16",
		"--endpoint-reconciler-type=none",

		"--cert-dir=" + c.path("pki"),
		"--tls-cert-file=" + c.certFile(servingPair),
		"--tls-private-key-file=" + c.keyFile(servingPair),
		"--client-ca-file=" + c.certFile(caBundle),
		"--authorization-mode=RBAC",
		"--enable-bootstrap-token-auth=true",
		"--allow-privileged=true",

		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.keyFile(serviceAccountPair),
		"--service-account-signing-key-file=" + c.keyFile(serviceAccountPair),

		"--requestheader-client-ca-file=" + c.certFile(frontProxyCAPair),
		"--requestheader-allowed-names=" + frontProxyPair,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + c.certFile(frontProxyPair),
		"--proxy-client-key-file=" + c.keyFile(frontProxyPair),
	}
	if c.options.Audit {
		args = append(args,
			"--audit-policy-file="+c.path(auditPolicyFile),
			"--audit-log-path="+c.path(auditLogFile),
			// An AuditMark is an offset, so the log must never be rotated. Zero would rotate it at 100 MB.
			"--audit-log-maxsize=1000000",
		)
	}
	args = overrideFlags(args, c.options.APIServerArgs)
	if c.options.Audit && strings.HasPrefix(c.options.Version, "1.30.") {
		// This feature gate is on by default only in 1.30, and logs the start of each watch twice.
		args = slices.Insert(args, 0, "--feature-gates=APIServingWithRoutine=false")
	}
	return args
}

func (c *Cluster) controllerManagerArgs() []string {
	return overrideFlags([]string{
		"--kubeconfig=" + c.path(controllerManagerKubeconfig),
		"--leader-elect=false",
		"--secure-port=0",
		"--controllers=*,bootstrapsigner,tokencleaner",
		"--kube-api-qps=10000",
		"--kube-api-burst=10000",
		"--cluster-signing-cert-file=" + c.certFile(caPair),
		"--cluster-signing-key-file=" + c.keyFile(caPair),
		"--root-ca-file=" + c.certFile(caBundle),
		"--service-account-private-key-file=" + c.keyFile(serviceAccountPair),
		// The default is a system folder, which the controller manager would create.
		"--flex-volume-plugin-dir=" + c.path("flex"),
	}, c.options.ControllerManagerArgs)
}

// overrideFlags appends extra and drops the defaults that it names. Appending
// alone would not do: a repeated list flag, such as --controllers, accumulates.
func overrideFlags(defaults, extra []string) []string {
	kept := slices.DeleteFunc(slices.Clone(defaults), func(flag string) bool {
		return slices.ContainsFunc(extra, func(other string) bool { return flagName(other) == flagName(flag) })
	})
	return append(kept, extra...)
}

func flagName(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	return name
}
