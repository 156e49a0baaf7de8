# The operator reads this when it starts. After an edit:
#   kubectl -n sluice-system rollout restart deployment sluice
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice-config
  namespace: sluice-system
data:
  config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations:
      frameworks:
      - batch/job
