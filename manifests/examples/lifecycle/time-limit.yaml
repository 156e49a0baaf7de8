# The Job would run for ten minutes, and is stopped after five seconds.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: shared
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: short
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: shared
      resources:
      - {name: cpu, nominalQuota: 2}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: short
spec:
  clusterQueue: short
---
apiVersion: batch/v1
kind: Job
metadata:
  name: overlong
  labels:
    kueue.x-k8s.io/queue-name: short
    kueue.x-k8s.io/max-exec-time-seconds: "5"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 1}
