# What the overlay adds, for use beside other overlays and for taking it out again.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/name: sluice
resources:
- apiservices.yaml
- rbac.yaml
