# The Job would like 10 pods and can do with 2. The queue has 3 CPUs, so it runs 3 at a time.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: modest
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: modest
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: modest
      resources:
      - {name: cpu, nominalQuota: 3}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: modest
spec:
  clusterQueue: modest
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  labels:
    kueue.x-k8s.io/queue-name: modest
  annotations:
    kueue.x-k8s.io/job-min-parallelism: "2"
spec:
  parallelism: 10
  completions: 10
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 1}
