# Needs fairSharing (operator-config.yaml). The cohort owns 6 CPUs; if both queues want them all, vision gets 4.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: common
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: institute
spec:
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: common
      resources:
      - {name: cpu, nominalQuota: 6}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
spec:
  namespaceSelector: {}
  cohortName: institute
  preemption:
    reclaimWithinCohort: Any
  fairSharing:
    weight: 2
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: common
      resources:
      - {name: cpu, nominalQuota: 0}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: speech
spec:
  namespaceSelector: {}
  cohortName: institute
  preemption:
    reclaimWithinCohort: Any
  fairSharing:
    weight: 1
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: common
      resources:
      - {name: cpu, nominalQuota: 0}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: vision
spec:
  clusterQueue: vision
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: speech
spec:
  clusterQueue: speech
