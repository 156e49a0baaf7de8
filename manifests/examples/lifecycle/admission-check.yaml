# The Job gets its quota at once, and starts when the check "budget" is Ready on its Workload.
# The queue is inactive until the check's controller has set the AdmissionCheck's condition Active=True.
# To play that controller, apply this file and run:
#
#   kubectl patch admissioncheck budget --subresource=status --type=merge \
#     -p '{"status": {"conditions": [{"type": "Active", "status": "True", "reason": "ByHand", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}'
#   kubectl sluice why job/costly   # it has quota, and the check is Pending
#   kubectl patch "$(kubectl get workloads.kueue.x-k8s.io -o name | grep job-costly)" --subresource=status --type=json \
#     -p '[{"op": "replace", "path": "/status/admissionChecks/0/state", "value": "Ready"}]'
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: budget
spec:
  controllerName: example.com/budget
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: on-demand
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: budgeted
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: budget
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: on-demand
      resources:
      - {name: cpu, nominalQuota: 2}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: budgeted
spec:
  clusterQueue: budgeted
---
apiVersion: batch/v1
kind: Job
metadata:
  name: costly
  labels:
    kueue.x-k8s.io/queue-name: budgeted
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: 1}
