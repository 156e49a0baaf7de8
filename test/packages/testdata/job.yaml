apiVersion: batch/v1
kind: Job
metadata:
  name: NAME
  namespace: team
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: busybox, command: [COMMAND], resources: {requests: {cpu: 1}}}
