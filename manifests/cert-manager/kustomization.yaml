# Has cert-manager make the certificate. List this under "components", beside the base or an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
- pairs:
    app.kubernetes.io/name: sluice
resources:
- certificates.yaml
patches:
- target: {kind: Deployment, name: sluice}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --internal-cert-management=false}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-cert-dir=/etc/sluice-certificate/}
    - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: certificate, mountPath: /etc/sluice-certificate, readOnly: true}}
    - {op: add, path: /spec/template/spec/volumes/-, value: {name: certificate, secret: {secretName: sluice-webhook-cert}}}
# Whatever can make the API server call the operator.
- target:
    kind: MutatingWebhookConfiguration|ValidatingWebhookConfiguration|CustomResourceDefinition|APIService
    labelSelector: app.kubernetes.io/name=sluice
  patch: |
    kind: Any
    metadata:
      name: any
      annotations:
        cert-manager.io/inject-ca-from: sluice-system/sluice-webhook
