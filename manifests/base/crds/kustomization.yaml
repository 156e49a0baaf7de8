apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    sluice.dev/keep: "true" # Uninstalling leaves these, and so the users' objects.
commonAnnotations: # GitOps tools leave them too.
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
resources:
- kueue.x-k8s.io_admissionchecks.yaml
- kueue.x-k8s.io_clusterqueues.yaml
- kueue.x-k8s.io_cohorts.yaml
- kueue.x-k8s.io_localqueues.yaml
- kueue.x-k8s.io_multikueueclusters.yaml
- kueue.x-k8s.io_multikueueconfigs.yaml
- kueue.x-k8s.io_provisioningrequestconfigs.yaml
- kueue.x-k8s.io_resourceflavors.yaml
- kueue.x-k8s.io_topologies.yaml
- kueue.x-k8s.io_workloadpriorityclasses.yaml
- kueue.x-k8s.io_workloads.yaml
- sluice.dev_jobkinds.yaml
- sluice.dev_nodereservations.yaml
- sluice.dev_queuepolicies.yaml
- sluice.dev_queuereviews.yaml
- sluice.dev_quotaoverrides.yaml
- sluice.dev_usageledgers.yaml
- sluice.dev_usagepages.yaml
