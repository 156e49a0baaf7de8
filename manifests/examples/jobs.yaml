# These Jobs want 4 CPUs between them and the queue has 2, so they take turns.
# The label is all that a Job needs to be queued.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "6"]
        resources:
          requests:
            cpu: 1
            memory: 64Mi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "4"]
        resources:
          requests:
            cpu: 1
            memory: 64Mi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "4"]
        resources:
          requests:
            cpu: 1
            memory: 64Mi
