# The base, and the pending-workloads API. While that has no ready operator behind it, no namespace in the
# cluster can finish being deleted, which is why it is not part of the base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
- api
