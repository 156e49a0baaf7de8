apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: sample
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  entrypoint: all
  parallelism: 2
  templateDefaults:
    container:
      resources:
        requests: {cpu: 1, memory: 256Mi}
  templates:
  - name: all
    steps:
    - - {name: part, template: sleep, withSequence: {count: "4"}}
  - name: sleep
    container: {image: busybox, command: [sleep, "10"]}
