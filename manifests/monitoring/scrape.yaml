# An account that can read the metrics and nothing else, so that Prometheus need not send its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-metrics-reader
  namespace: sluice-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-metrics-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-metrics-reader
subjects:
- kind: ServiceAccount
  name: sluice-metrics-reader
  namespace: sluice-system
---
apiVersion: v1
kind: Secret
metadata:
  name: sluice-metrics-reader
  namespace: sluice-system
  annotations:
    kubernetes.io/service-account.name: sluice-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sluice
  namespace: sluice-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  endpoints:
  - port: metrics
    scheme: https
    honorLabels: true # "namespace" is that of a LocalQueue, not the operator's.
    authorization:
      credentials: {name: sluice-metrics-reader, key: token}
    tlsConfig:
      serverName: sluice-metrics.sluice-system.svc
      ca:
        secret: {name: sluice-webhook-cert, key: ca.crt}
