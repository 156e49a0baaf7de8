# The operator's rights as a manager of other clusters. Those on a worker are in examples/multicluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-multicluster
rules:
- apiGroups: [kueue.x-k8s.io]
  resources: [multikueueclusters, multikueueconfigs]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks/status, multikueueclusters/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-multicluster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-multicluster
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: sluice-system
---
# The workers' kubeconfigs and ClusterProfiles. The operator asks for each by name, so resourceNames may be added.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-kubeconfigs
  namespace: sluice-system
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-kubeconfigs
  namespace: sluice-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-kubeconfigs
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: sluice-system
