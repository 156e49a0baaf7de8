# For the queues of backfill.yaml. It takes three of the four CPUs, for two hours at most.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  labels:
    kueue.x-k8s.io/queue-name: team-a
    kueue.x-k8s.io/max-exec-time-seconds: "7200"
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "7140"]
        resources:
          requests: {cpu: 1}
