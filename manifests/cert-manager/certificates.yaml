# A CA of its own stays trusted while the certificate is renewed, which a self-signed certificate would not.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sluice-self-signed
  namespace: sluice-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sluice-ca
  namespace: sluice-system
spec:
  isCA: true
  commonName: sluice-ca
  duration: 87600h0m0s
  privateKey:
    rotationPolicy: Never
  secretName: sluice-ca
  issuerRef:
    name: sluice-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sluice
  namespace: sluice-system
spec:
  ca:
    secretName: sluice-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sluice-webhook
  namespace: sluice-system
spec:
  dnsNames:
  - sluice-webhook.sluice-system.svc
  - sluice-metrics.sluice-system.svc
  privateKey:
    rotationPolicy: Always
  secretName: sluice-webhook-cert
  issuerRef:
    name: sluice
