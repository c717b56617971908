apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /${CGROUP}
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: ${OPEN_FILES}
resolvConf: ""
volumePluginDir: ${STATE}/flex
evictionHard: {memory.available: 100Mi}
# A collected image could not be pulled again.
imageGCHighThresholdPercent: 100
# A mounted Secret is refreshed this often. The default is a minute.
syncFrequency: 3s
tlsCertFile: ${PKI}/apiserver.crt
tlsPrivateKeyFile: ${PKI}/apiserver.key
authentication:
  x509: {clientCAFile: "${PKI}/front-proxy-ca.crt"}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
