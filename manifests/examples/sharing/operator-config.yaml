# This is a file for the operator's --config, not for kubectl. The two sections are independent.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
admissionFairSharing:
  usageHalfLifeTime: 168h
  usageSamplingInterval: 5m
  resourceWeights:
    memory: 0 # counted in bytes, so at the default of 1 it would outweigh all else
