# The operator has its own share of the API server. A flood from other service accounts cannot delay admission, and
# requests that wait for its webhooks cannot take the seats that it needs to answer them.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: sluice
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 50
    lendablePercent: 25
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: sluice
  distinguisherMethod:
    type: ByNamespace
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: sluice, namespace: sluice-system}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {nonResourceURLs: ["*"], verbs: ["*"]}
---
# A busy leader must not lose its Lease behind its own writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice-leader-election
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: sluice, namespace: sluice-system}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["*"]}
