# The shape of an installation of Kueue, under the names that a Helm release might give it. Nothing runs behind it.
apiVersion: v1
kind: Namespace
metadata: {name: batch-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: old, namespace: batch-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: old, namespace: batch-system}
data:
  old.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta1
    kind: Configuration
    leaderElection: {resourceName: old-leader}
    integrations: {frameworks: [batch/job, pod, statefulset, ray.io/rayjob]}
    fairSharing: {enable: true}
    resources: {deviceClassMappings: [{name: example.com/gpu, deviceClassNames: [gpu.example.com]}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: old, namespace: batch-system, annotations: {argocd.argoproj.io/tracking-id: old}}
spec:
  replicas: 2
  selector: {matchLabels: {app: old}}
  template:
    metadata: {labels: {app: old}}
    spec:
      serviceAccountName: old
      containers: [{name: main, image: "old:v0.18.0", args: ["--feature-gates=PartialAdmission=false,FailureRecoveryPolicy=true"]}]
      volumes: [{name: config, configMap: {name: old}}]
---
apiVersion: v1
kind: Service
metadata: {name: old, namespace: batch-system}
spec: {selector: {app: old}, ports: [{port: 443}]}
---
apiVersion: v1
kind: Secret
metadata: {name: worker, namespace: batch-system}
stringData: {kubeconfig: none}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: old-leader, namespace: batch-system}
spec: {holderIdentity: old, leaseDurationSeconds: 1}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: old}
webhooks:
- name: old.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: old, namespace: batch-system}, caBundle: bm9uZQ==}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: old-user, labels: {app.kubernetes.io/name: kueue}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: researchers, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: old-user}
