apiVersion: example.com/v1
kind: Widget
metadata:
  name: sample
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  driver:
    spec:
      containers:
      - {name: main, image: busybox, resources: {requests: {cpu: 1}}}
  roles:
  - name: worker
    size: 2
    pod:
      spec:
        containers:
        - {name: main, image: busybox, resources: {requests: {cpu: 500m}}}
