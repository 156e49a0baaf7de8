# Also serves Workloads as v1beta1, for controllers that were built on it. Every write of a Workload then
# costs a call of the conversion webhook; docs/v1beta1.md has the figures.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
patches:
- path: crd.yaml
  target: {kind: CustomResourceDefinition, name: workloads.kueue.x-k8s.io}
