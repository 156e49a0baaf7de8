# Nodes in racks, and racks in blocks. Label the nodes, or use the labels that your cloud sets.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels:
  - nodeLabel: example.com/block
  - nodeLabel: example.com/rack
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: racks
spec:
  topologyName: racks
  nodeLabels:
    example.com/pool: training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: racks
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: racks
      resources:
      - name: cpu
        nominalQuota: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: racks
spec:
  clusterQueue: racks
---
# All four pods run in one rack, and neighbouring indexes share a node.
apiVersion: batch/v1
kind: Job
metadata:
  name: one-rack
  labels:
    kueue.x-k8s.io/queue-name: racks
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests:
            cpu: 1
