# Two Pods that start together.
apiVersion: v1
kind: Pod
metadata:
  name: left
  labels:
    kueue.x-k8s.io/queue-name: user-queue
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, "120"]
    resources:
      requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: right
  labels:
    kueue.x-k8s.io/queue-name: user-queue
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, "120"]
    resources:
      requests: {cpu: 100m, memory: 64Mi}
