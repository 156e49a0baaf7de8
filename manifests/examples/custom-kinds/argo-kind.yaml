# Queues each Argo Workflow as a whole, for Argo Workflows 4.1.
#
# A Workflow is charged spec.parallelism times the requests in spec.templateDefaults.container. Argo's helper containers,
# sidecars and templates from a templateRef are not counted.
#
# An evicted Workflow finishes its running steps before it frees its quota. One that is so large that Argo compresses or
# offloads status.nodes frees its quota at once.
#
# A step can create a queued Job as part of the Workflow, with setOwnerReference: true. The step's service account then needs
# the verb update on workflows/finalizers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-workflows.argoproj.io
  labels:
    sluice.dev/aggregate-to-operator: "true"
rules:
- apiGroups: [argoproj.io]
  resources: [workflows]
  verbs: [get, list, watch, patch]
---
apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata: {name: workflows.argoproj.io}
spec:
  group: argoproj.io
  version: v1alpha1
  kind: Workflow
  # A suspended Workflow begins no new step, and later goes on where it was.
  suspend: /spec/suspend
  # A Workflow has no pod template, so it is charged for as many steps as may run at once.
  podSets:
  - name: steps
    count: job.spec.?parallelism.orValue(1)
    requests: job.spec.?templateDefaults.?container.?resources.?requests.orValue({})
    placement: /spec
  priorityClass: job.spec.?podPriorityClassName.orValue("")
  succeeded: job.?status.?phase.orValue("") == "Succeeded"
  failed: job.?status.?phase.orValue("") in ["Failed", "Error"]
  message: job.status.?message.orValue("")
  # Suspending ends no step, so an evicted Workflow keeps its quota until those that run have ended.
  active: >-
    cel.bind(nodes, job.?status.?nodes.orValue({}),
      nodes.exists(id, nodes[id].type == "Pod" && nodes[id].?phase.orValue("") in ["Pending", "Running"]))
  refuse:
  - when: job.spec.?parallelism.orValue(0) < 1 || !job.spec.?templateDefaults.?container.?resources.?requests.hasValue()
    message: a queued Workflow needs spec.parallelism and spec.templateDefaults.container.resources.requests
  - when: >-
      has(job.spec.workflowTemplateRef) || job.spec.?templates.orValue([]).exists(t, has(t.nodeSelector) ||
        [t.?container.?resources, t.?script.?resources].exists(r, size(r.orValue({})) > 0))
    message: the templates of a queued Workflow must be its own, and set neither resources nor nodeSelector
