# A RayCluster with its autoscaler. A preemptor leaves it the head and minReplicas workers.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  labels: {kueue.x-k8s.io/queue-name: elastic}
  annotations: {kueue.x-k8s.io/elastic-job: "true"}
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
        - {name: head, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: 500m, memory: 2Gi}}}
  workerGroupSpecs:
  - groupName: workers
    replicas: 1
    minReplicas: 1
    maxReplicas: 20
    template:
      spec:
        containers:
        - {name: worker, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: 1, memory: 2Gi}}}
