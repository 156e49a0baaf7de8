# Each value of Kueue's chart that has an effect, and two that have none.
enablePrometheus: true
enableCertManager: true
certManager:
  issuerRef: {group: cert-manager.io, kind: ClusterIssuer, name: company}
enableVisibilityAuthReaderRoleBinding: false
enableKueueViz: true
enableVisibilityAPF: false
fullnameOverride: ""
controllerManager:
  replicas: 3
  hostNetwork: true
  dnsPolicy: Default
  strategy: {type: Recreate}
  featureGates:
  - {name: PriorityBoost, enabled: true}
  - {name: LocalQueueMetrics, enabled: false}
  imagePullSecrets: [{name: login}]
  nodeSelector: {pool: system}
  tolerations: [{key: system}]
  topologySpreadConstraints:
  - {maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {control-plane: controller-manager}}}
  livenessProbe: {initialDelaySeconds: 15}
  readinessProbe: {periodSeconds: 10}
  podDisruptionBudget: {enabled: true}
  manager:
    image: {repository: registry.example.com/mirror/kueue, pullPolicy: Always}
    logLevel: 4
    priorityClassName: urgent
    podAnnotations: {note: "1"}
    resources:
      limits: {cpu: null, memory: 2Gi}
      requests: {memory: 1Gi}
    podSecurityContext: {runAsUser: 1000650000}
    containerSecurityContext: {readOnlyRootFilesystem: false}
metrics: {prometheusNamespace: observability}
metricsService:
  type: NodePort
  labels: {team: platform}
  annotations: {scrape: "true"}
  ports: [{name: https, port: 8443, protocol: TCP, targetPort: 8443}]
webhookService:
  type: ClusterIP
  ipDualStack: {enabled: true, ipFamilies: [IPv4, IPv6]}
  ports: [{port: 443, protocol: TCP, targetPort: 10250}]
