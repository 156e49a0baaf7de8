apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/name: sluice
resources:
- namespace.yaml
- crds
- rbac/operator.yaml
- rbac/kinds.yaml
- rbac/pods.yaml
- rbac/multicluster.yaml
- rbac/users.yaml
- config.yaml
- deployment.yaml
- services.yaml
- webhooks.yaml
- flowcontrol.yaml
