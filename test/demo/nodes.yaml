# Simulated GPU nodes, for following docs/guides on the cluster of "make up". Never apply this to a real cluster.
apiVersion: v1
kind: List
items:
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: h100-0, labels: {kubernetes.io/hostname: h100-0, example.com/gpu: h100, example.com/rack: r1}}
  status:
    capacity: {cpu: "100", memory: 1100Gi, nvidia.com/gpu: "8", pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- {<<: *node, metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1, example.com/gpu: h100, example.com/rack: r1}}}
- {<<: *node, metadata: {name: h100-2, labels: {kubernetes.io/hostname: h100-2, example.com/gpu: h100, example.com/rack: r1}}}
- {<<: *node, metadata: {name: h100-3, labels: {kubernetes.io/hostname: h100-3, example.com/gpu: h100, example.com/rack: r1}}}
- {<<: *node, metadata: {name: h100-4, labels: {kubernetes.io/hostname: h100-4, example.com/gpu: h100, example.com/rack: r1}}}
- {<<: *node, metadata: {name: h100-5, labels: {kubernetes.io/hostname: h100-5, example.com/gpu: h100, example.com/rack: r2}}}
- {<<: *node, metadata: {name: h100-6, labels: {kubernetes.io/hostname: h100-6, example.com/gpu: h100, example.com/rack: r2}}}
- {<<: *node, metadata: {name: h100-7, labels: {kubernetes.io/hostname: h100-7, example.com/gpu: h100, example.com/rack: r2}}}
- {<<: *node, metadata: {name: h100-8, labels: {kubernetes.io/hostname: h100-8, example.com/gpu: h100, example.com/rack: r2}}}
- {<<: *node, metadata: {name: h100-9, labels: {kubernetes.io/hostname: h100-9, example.com/gpu: h100, example.com/rack: r2}}}
- {<<: *node, metadata: {name: a100-0, labels: {kubernetes.io/hostname: a100-0, example.com/gpu: a100, example.com/rack: r3}}}
- {<<: *node, metadata: {name: a100-1, labels: {kubernetes.io/hostname: a100-1, example.com/gpu: a100, example.com/rack: r3}}}
- {<<: *node, metadata: {name: a100-2, labels: {kubernetes.io/hostname: a100-2, example.com/gpu: a100, example.com/rack: r3}}}
- {<<: *node, metadata: {name: a100-3, labels: {kubernetes.io/hostname: a100-3, example.com/gpu: a100, example.com/rack: r3}}}
- {<<: *node, metadata: {name: a100-4, labels: {kubernetes.io/hostname: a100-4, example.com/gpu: a100, example.com/rack: r3}}}
