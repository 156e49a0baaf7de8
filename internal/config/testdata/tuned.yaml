# Every key that is acted on, away from its default where it has another valid value.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: queueing
webhook:
  host: 127.0.0.1
  port: 9001
  certDir: /certs
internalCertManagement:
  enable: false
  webhookServiceName: hooks
  webhookSecretName: hooks-cert
tls:
  minVersion: VersionTLS12
  cipherSuites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]
  curvePreferences: [23]
metrics:
  bindAddress: 127.0.0.1:9002
  enableClusterQueueResources: true
  localQueueMetrics:
    enable: false
    localQueueSelector:
      matchLabels: {watched: "yes"}
health:
  healthProbeBindAddress: 127.0.0.1:9003
  readinessEndpointName: /ready
  livenessEndpointName: /alive
pprofBindAddress: 127.0.0.1:9004
leaderElection:
  leaderElect: false
  leaseDuration: 30s
  renewDeadline: 20s
  retryPeriod: 5s
  resourceLock: leases
  resourceName: elected
  resourceNamespace: leases
clientConnection:
  qps: 12.5
  burst: 20
controller:
  groupKindConcurrency:
    Job.batch: 3
    Workload.kueue.x-k8s.io: 4
  cacheSyncTimeout: 45s
featureGates:
  DisableWaitForPodsReady: false
integrations:
  frameworks: [batch/job]
  labelKeysToCopy: [team, example.com/project]
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector:
  matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: NotIn
    values: [kube-system, queueing]
  matchLabels: {queued: "yes"}
resources:
  quotaCheckStrategy: BlockUndeclared
  excludeResourcePrefixes: [example.com/free-]
  transformations:
  - input: example.com/slice
    strategy: Replace
    multiplyBy: example.com/gpu
    outputs:
      example.com/gpu-memory: 5Gi
fairSharing:
  preemptionStrategies: [LessThanInitialShare]
admissionFairSharing:
  usageHalfLifeTime: 168h0m0s
  usageSamplingInterval: 1m0s
  resourceWeights: {cpu: 0.5, memory: 0}
waitForPodsReady:
  timeout: 5m0s
  recoveryTimeout: 0s
  blockAdmission: true
  requeuingStrategy:
    timestamp: Creation
    backoffLimitCount: 0
    backoffBaseSeconds: 0
    backoffMaxSeconds: 90
objectRetentionPolicies:
  workloads:
    afterFinished: 0s
    afterDeactivatedByKueue: 1h0m0s
