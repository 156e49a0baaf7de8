# A Job whose parallelism may change while it runs. A preemptor leaves it at least 2 pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  labels: {kueue.x-k8s.io/queue-name: elastic}
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
    sluice.dev/min-pods: "2"
spec:
  parallelism: 4
  completions: 100
  completionMode: Indexed
  podFailurePolicy: # A pod that a preemptor takes is no failure of the Job.
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "3600"]
        resources: {requests: {cpu: 1}}
