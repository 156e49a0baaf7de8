apiVersion: apps/v1
kind: StatefulSet
metadata: {name: set, namespace: default, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  selector: {matchLabels: {app: set}}
  template:
    metadata: {labels: {app: set}}
    spec:
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
