# For people who submit jobs. Grant it in their namespace with a RoleBinding.
# It cannot change a Workload, since that is where quota is asked for and given.
# It cannot read logs, since RBAC would give those of every pod in the namespace, and not only of jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-batch-user
rules:
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [get]
- apiGroups: [jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
  resources:
  - appwrappers
  - jaxjobs
  - jobsets
  - leaderworkersets
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - rayclusters
  - rayjobs
  - rayservices
  - sparkapplications
  - tfjobs
  - trainjobs
  - xgboostjobs
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [kueue.x-k8s.io]
  resources: [localqueues, localqueues/status, workloads, workloads/status]
  verbs: [get, list, watch]
- apiGroups: [sluice.dev]
  resources: [queuereviews] # kubectl sluice asks the operator with these. None is ever stored.
  verbs: [create]
- apiGroups: [""]
  resources: [pods] # they say why an admitted job does not run
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims] # they tell a missing volume from a lack of room
  verbs: [get]
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups] # they say why the pods of a gang are not bound
  verbs: [get]
- apiGroups: [sluice.dev]
  resources: [usageledgers, usagepages]
  verbs: [get, list, watch]
- apiGroups: [visibility.kueue.x-k8s.io]
  resources: [localqueues/pendingworkloads]
  verbs: [get]
- apiGroups: ["", events.k8s.io]
  resources: [events] # they say why a job waits
  verbs: [get, list, watch]
---
# For people who set up queues and quotas. Grant it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-batch-admin
rules:
- apiGroups: [kueue.x-k8s.io]
  resources:
  - admissionchecks
  - clusterqueues
  - cohorts
  - localqueues
  - multikueueclusters
  - multikueueconfigs
  - provisioningrequestconfigs
  - resourceflavors
  - topologies
  - workloadpriorityclasses
  - workloads
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [kueue.x-k8s.io]
  resources:
  - admissionchecks/status
  - clusterqueues/status
  - cohorts/status
  - localqueues/status
  - multikueueclusters/status
  - workloads/status
  verbs: [get]
- apiGroups: [sluice.dev]
  resources: [nodereservations, queuepolicies, quotaoverrides]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [sluice.dev]
  resources: [queuereviews] # kubectl sluice asks the operator with these. None is ever stored.
  verbs: [create]
- apiGroups: [""]
  resources: [pods] # they say why an admitted job does not run
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims] # they tell a missing volume from a lack of room
  verbs: [get]
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups] # they say why the pods of a gang are not bound
  verbs: [get]
- apiGroups: [sluice.dev]
  resources: [usageledgers, usagepages]
  verbs: [get, list, watch, delete]
- apiGroups: [visibility.kueue.x-k8s.io]
  resources: [clusterqueues/pendingworkloads, localqueues/pendingworkloads]
  verbs: [get]
- apiGroups: [sluice.dev]
  resources: [jobkinds] # Writing one puts webhooks in front of any kind, which is for the cluster's administrator.
  verbs: [get, list, watch]
# The rest of what admission reads, for kubectl sluice simulate --live.
- apiGroups: ["", node.k8s.io, scheduling.k8s.io]
  resources: [limitranges, namespaces, nodes, priorityclasses, runtimeclasses]
  verbs: [list]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [sluice-config]
  verbs: [get]
- apiGroups: [trainer.kubeflow.org]
  resources: [clustertrainingruntimes, trainingruntimes]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [get]
- apiGroups: [jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
  resources:
  - appwrappers
  - jaxjobs
  - jobsets
  - leaderworkersets
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - rayclusters
  - rayjobs
  - rayservices
  - sparkapplications
  - tfjobs
  - trainjobs
  - xgboostjobs
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
---
# For a portal or pipeline that submits jobs for others, and names them in the annotation sluice.dev/user.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-gateway
rules:
- apiGroups: [sluice.dev]
  resources: [users]
  verbs: [submit]
---
# For Prometheus. Grant it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
