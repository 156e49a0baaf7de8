# Four CPUs, planned in time. The QueuePolicy has the name of its ClusterQueue.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: planned
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: planned
spec:
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: planned
      resources:
      - {name: cpu, nominalQuota: 4}
---
apiVersion: sluice.dev/v1alpha1
kind: QueuePolicy
metadata:
  name: planned
spec:
  backfill: true
  defaultRunTime: 1h
  maxRunTime: 24h
  minRunTime: 10m
  maxPreemptions: 3
  perLocalQueue:
    maxRunning: 20
    maxResources: {cpu: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: team-a
spec:
  clusterQueue: planned
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: team-b
spec:
  clusterQueue: planned
