apiVersion: sluice.dev/v1alpha1
kind: QueuePolicy
metadata: {name: main}
spec:
  budgets: [{per: ClusterQueue, resource: cpu, hours: 10000}]
