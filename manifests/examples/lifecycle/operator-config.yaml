# Not for kubectl apply: add either section to the operator's configuration (docs/configuration.md).
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
waitForPodsReady:
  timeout: 10m
  recoveryTimeout: 3m
  blockAdmission: true
  requeuingStrategy:
    backoffBaseSeconds: 60
    backoffLimitCount: 2
objectRetentionPolicies:
  workloads:
    afterFinished: 24h
    afterDeactivatedByKueue: 168h
