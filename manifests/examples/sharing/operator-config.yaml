# Not for kubectl apply: add either section to the operator's configuration (docs/configuration.md).
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
admissionFairSharing:
  usageHalfLifeTime: 168h
  usageSamplingInterval: 5m
  resourceWeights:
    memory: 0 # counted in bytes, so at the default of 1 it would outweigh all else
