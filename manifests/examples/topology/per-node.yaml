# Quota is not capacity: eight free CPUs on four nodes do not run a pod that needs eight. With this
# Topology a job is admitted only once each of its pods has room on a node. Jobs need no annotation.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: per-node
spec:
  levels:
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: per-node
spec:
  topologyName: per-node
  nodeLabels: # at least one; this stands for every Linux node
    kubernetes.io/os: linux
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: per-node
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - name: per-node
      resources: # more than the cluster has, so that only the nodes set a limit
      - name: cpu
        nominalQuota: 1M
      - name: memory
        nominalQuota: 1Ei
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: per-node
spec:
  clusterQueue: per-node
