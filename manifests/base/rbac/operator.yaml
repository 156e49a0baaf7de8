apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice
  namespace: sluice-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice
rules:
# Queues and Workloads.
- apiGroups: [kueue.x-k8s.io]
  resources:
  - admissionchecks
  - clusterqueues
  - cohorts
  - localqueues
  - resourceflavors
  - topologies
  - workloadpriorityclasses
  - workloads
  verbs: [get, list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks, clusterqueues, resourceflavors, topologies, workloadpriorityclasses] # for their metadata
  verbs: [patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status, workloads/status]
  verbs: [patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [create, patch, delete]
- apiGroups: [sluice.dev]
  resources: [nodereservations, queuepolicies, quotaoverrides]
  verbs: [get, list, watch]
- apiGroups: [sluice.dev]
  resources: [queuepolicies/status]
  verbs: [patch]
- apiGroups: [sluice.dev]
  resources: [usageledgers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [sluice.dev]
  resources: [usagepages]
  verbs: [list, create, delete]
# Starting and stopping Jobs.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [patch]
- apiGroups: [batch]
  resources: [cronjobs] # to give a Job the user of its CronJob
  verbs: [get]
- apiGroups: [""]
  resources: [pods] # to charge what really runs, and to stop the pods that no job will
  verbs: [list, watch, delete]
# Placing pods, while a Topology exists.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
# What a job costs, where it may run and how urgent it is.
- apiGroups: [""]
  resources: [limitranges, namespaces, resourcequotas]
  verbs: [get, list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Asking the cluster autoscaler for nodes.
- apiGroups: [kueue.x-k8s.io]
  resources: [provisioningrequestconfigs]
  verbs: [list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch, create, patch, delete]
# Keeping its own webhooks and their CA current.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [zz-sluice]
  verbs: [get, list, watch, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [sluice]
  verbs: [get, list, watch, patch]
# Guarding its CRDs against deletion. Kubernetes cannot limit "create" to a name.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [sluice-keep]
  verbs: [get]
# Checking who reads the metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# Standing back while Kueue runs.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [c1f6bfd2.kueue.x-k8s.io]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: sluice-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice
  namespace: sluice-system
rules:
# Kubernetes cannot limit "create" to a name.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [sluice-config]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [sluice-config-fallback]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [sluice-webhook-cert]
  verbs: [get, list, watch, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [sluice]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice
  namespace: sluice-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: sluice-system
