apiVersion: v1
kind: Pod
metadata:
  name: gated
  namespace: team
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  containers:
  - {name: main, image: busybox, resources: {requests: {cpu: 1}}}
