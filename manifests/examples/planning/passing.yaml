# After running.yaml. The first gets the slot. The second would delay it, and the third would not.
apiVersion: batch/v1
kind: Job
metadata:
  name: wide
  labels:
    kueue.x-k8s.io/queue-name: team-b
    kueue.x-k8s.io/max-exec-time-seconds: "3600"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "3540"]
        resources:
          requests: {cpu: 4}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: slow
  labels:
    kueue.x-k8s.io/queue-name: team-a
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "10740"]
        resources:
          requests: {cpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: quick
  labels:
    kueue.x-k8s.io/queue-name: team-a
    kueue.x-k8s.io/max-exec-time-seconds: "1800"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "1740"]
        resources:
          requests: {cpu: 1}
