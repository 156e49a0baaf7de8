apiVersion: v1
kind: Service
metadata:
  name: sluice-webhook
  namespace: sluice-system
spec:
  selector:
    app.kubernetes.io/name: sluice
  ports:
  - name: webhook
    port: 9443
    targetPort: webhook
---
apiVersion: v1
kind: Service
metadata:
  name: sluice-metrics
  namespace: sluice-system
spec:
  selector:
    app.kubernetes.io/name: sluice
  ports:
  - name: metrics
    port: 8443
    targetPort: metrics
