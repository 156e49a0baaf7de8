# For cohort.yaml: this Job is within production's own quota, so it preempts whoever borrowed that.
apiVersion: batch/v1
kind: Job
metadata:
  name: release
  labels:
    kueue.x-k8s.io/queue-name: production
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "4"]
        resources:
          requests: {cpu: 1}
