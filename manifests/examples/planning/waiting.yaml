# After running.yaml. The first has to wait, and kubectl sluice why says until when. The second can never fit.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  labels:
    kueue.x-k8s.io/queue-name: team-a
    kueue.x-k8s.io/max-exec-time-seconds: "1800"
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "1740"]
        resources:
          requests: {cpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: huge
  labels:
    kueue.x-k8s.io/queue-name: team-a
    kueue.x-k8s.io/max-exec-time-seconds: "1800"
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "1740"]
        resources:
          requests: {cpu: 1}
