# A Pod that waits for quota by itself.
apiVersion: v1
kind: Pod
metadata:
  name: single
  labels:
    kueue.x-k8s.io/queue-name: user-queue
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: busybox:1.37
    command: [sleep, "120"]
    resources:
      requests: {cpu: 100m, memory: 64Mi}
