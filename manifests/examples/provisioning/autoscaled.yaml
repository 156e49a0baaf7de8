# The Job gets its quota at once, and starts when the cluster autoscaler has nodes for all four pods.
# The queue is inactive until the autoscaler's ProvisioningRequest CRD is installed.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: all-at-once
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  retryStrategy: {backoffLimitCount: 2, backoffBaseSeconds: 60, backoffMaxSeconds: 600}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: nodes
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: all-at-once}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: autoscaled
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: autoscaled
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: nodes
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: autoscaled
      resources:
      - {name: cpu, nominalQuota: 64}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: autoscaled
spec:
  clusterQueue: autoscaled
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: autoscaled
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 1}
