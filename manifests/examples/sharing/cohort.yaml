# Two teams own 2 CPUs each. Either may borrow what the other leaves idle, and takes its own back.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: pooled
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  cohortName: company
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: pooled
      resources:
      - {name: cpu, nominalQuota: 2}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: production
spec:
  namespaceSelector: {}
  cohortName: company
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: pooled
      resources:
      - {name: cpu, nominalQuota: 2}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: production
spec:
  clusterQueue: production
