# For cohort.yaml: research owns 2 CPUs, so this Job borrows 2.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 1}
