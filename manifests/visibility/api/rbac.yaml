# Lets the operator recognise the API server when that passes a request on.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-authentication-reader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: sluice-system
---
# Part of view, edit and admin. A RoleBinding grants only the LocalQueues of its namespace. A ClusterRoleBinding
# also grants the ClusterQueues, whose lists name the jobs of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-pending-workloads-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [visibility.kueue.x-k8s.io]
  resources: [clusterqueues/pendingworkloads, localqueues/pendingworkloads]
  verbs: [get]
