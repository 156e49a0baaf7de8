# Each of these fills a worker. Nothing in them speaks of other clusters.
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "15"]
        resources:
          requests:
            cpu: 2
            memory: 64Mi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: second
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "15"]
        resources:
          requests:
            cpu: 2
            memory: 64Mi
