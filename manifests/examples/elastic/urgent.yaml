# A Job that needs 3 of the queue's 8 CPUs at once.
apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels:
    kueue.x-k8s.io/queue-name: elastic
    kueue.x-k8s.io/priority-class: elastic-urgent
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "120"]
        resources: {requests: {cpu: 3}}
