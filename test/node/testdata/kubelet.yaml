apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupRoot: ${CGROUP}
podLogsDir: ${POD_LOGS}
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
# Nothing but the test's own cluster is in this network.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The node takes the machine as it is, however full its memory and disks are.
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
