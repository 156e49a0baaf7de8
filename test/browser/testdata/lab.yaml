# A made-up lab: three teams in two cohorts, and what they used in a past month.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: standard}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: lab}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: research}
spec: {parentName: lab}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
  - coveredResources: [cpu]
    flavors:
    - {name: standard, resources: [{name: cpu, nominalQuota: 96}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: sluice.dev/v1alpha1
kind: QueuePolicy
metadata: {name: vision}
spec:
  perUser: {maxRunning: 2, maxWaiting: 50, maxResources: {nvidia.com/gpu: 64}}
  budgets:
  - {per: ClusterQueue, resource: nvidia.com/gpu, hours: 400, period: Year}
  - {per: User, name: user-a, resource: nvidia.com/gpu, hours: 100, period: Year}
---
apiVersion: sluice.dev/v1alpha1
kind: UsageLedger
metadata: {name: main, namespace: vision}
countedUntil: "2025-02-01T00:00:00Z"
entries:
- {month: 2025-01, flavor: h100, resourceSeconds: {nvidia.com/gpu: 26640000}}
- {month: 2025-01, flavor: standard, resourceSeconds: {cpu: 79920000}}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
  - coveredResources: [cpu]
    flavors:
    - {name: standard, resources: [{name: cpu, nominalQuota: 64}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: speech}
spec: {clusterQueue: speech}
---
apiVersion: sluice.dev/v1alpha1
kind: UsageLedger
metadata: {name: main, namespace: speech}
countedUntil: "2025-02-01T00:00:00Z"
entries:
- {month: 2025-01, flavor: h100, resourceSeconds: {nvidia.com/gpu: 11340000}}
- {month: 2025-01, flavor: standard, resourceSeconds: {cpu: 34020000}}
---
apiVersion: v1
kind: Namespace
metadata: {name: ranking}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: ranking}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
    - {name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
  - coveredResources: [cpu]
    flavors:
    - {name: standard, resources: [{name: cpu, nominalQuota: 48}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: ranking}
spec: {clusterQueue: ranking}
---
apiVersion: sluice.dev/v1alpha1
kind: UsageLedger
metadata: {name: main, namespace: ranking}
countedUntil: "2025-02-01T00:00:00Z"
entries:
- {month: 2025-01, flavor: h100, resourceSeconds: {nvidia.com/gpu: 4608000}}
- {month: 2025-01, flavor: standard, resourceSeconds: {cpu: 13824000}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueCluster
metadata: {name: east}
spec: {clusterSource: {kubeConfig: {location: missing-secret}}}
