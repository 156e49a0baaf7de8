# Each replica waits for quota by itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "86400"]
        resources:
          requests: {cpu: 100m, memory: 64Mi}
---
# Quota is reserved for all replicas at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "86400"]
        resources:
          requests: {cpu: 100m, memory: 64Mi}
