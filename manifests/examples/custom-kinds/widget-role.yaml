# Lets the operator watch, start and stop Widgets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-widgets.example.com
  labels:
    sluice.dev/aggregate-to-operator: "true"
rules:
- apiGroups: [example.com]
  resources: [widgets]
  verbs: [get, list, watch, patch]
