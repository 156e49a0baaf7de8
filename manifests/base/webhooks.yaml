# Sluice is called only for its own business, and for that it fails closed. The operator sets caBundle,
# and adds entries named *.added.sluice.dev: for other kinds, for unlabelled jobs, and with a secret path.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-sluice # Webhooks run in the order of these names, and an earlier one may add the queue label.
webhooks:
- name: jobs.batch.sluice.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: sluice-webhook, namespace: sluice-system, port: 9443, path: /mutate}
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  sideEffects: None
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, sluice-system]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != "system:serviceaccount:sluice-system:sluice"
  - name: checked-field-changes
    expression: >-
      request.operation == "CREATE" ||
      object.?spec.?suspend != oldObject.?spec.?suspend ||
      ["sluice.dev/injected"].exists(key,
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
      oldObject.metadata.?annotations[?"sluice.dev/injected"].hasValue() &&
      (object.?spec.?template != oldObject.?spec.?template ||
      object.?spec.?parallelism != oldObject.?spec.?parallelism ||
      object.?spec.?completions != oldObject.?spec.?completions) ||
      ["sluice.dev/user",
      "sluice.dev/priority-by"].exists(key,
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
      ["kueue.x-k8s.io/queue-name",
      "kueue.x-k8s.io/priority-class"].exists(key,
      object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
# kubectl sluice asks with these. The operator adds a copy of this entry with a secret path, and answers only there.
- name: queuereviews.sluice.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: sluice-webhook, namespace: sluice-system, port: 9443, path: /mutate}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - {apiGroups: [sluice.dev], apiVersions: [v1alpha1], resources: [queuereviews], operations: [CREATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, sluice-system]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: sluice
webhooks:
- name: jobs.batch.sluice.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: sluice-webhook, namespace: sluice-system, port: 9443, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, sluice-system]}
  objectSelector:
    matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
  matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != "system:serviceaccount:sluice-system:sluice"
  - name: checked-field-changes
    expression: >-
      request.operation == "CREATE" && (!object.spec.?suspend.orValue(false) || has(object.metadata.ownerReferences)) ||
      request.operation == "UPDATE" &&
      (object.?spec.?suspend != oldObject.?spec.?suspend ||
      object.?spec.?parallelism != oldObject.?spec.?parallelism ||
      object.?spec.?completions != oldObject.?spec.?completions ||
      ["kueue.x-k8s.io/queue-name",
      "kueue.x-k8s.io/priority-class",
      "kueue.x-k8s.io/max-exec-time-seconds",
      "kueue.x-k8s.io/prebuilt-workload-name"].exists(key,
      object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
      ["kueue.x-k8s.io/admission-gated-by",
      "kueue.x-k8s.io/prebuilt-workload-name",
      "kueue.x-k8s.io/elastic-job",
      "sluice.dev/min-pods",
      "sluice.dev/injected",
      "sluice.dev/hold",
      "sluice.dev/after",
      "sluice.dev/after-any",
      "sluice.dev/more-time",
      "kueue.x-k8s.io/job-min-parallelism",
      "kueue.x-k8s.io/job-completions-equal-parallelism"].exists(key,
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
      !has(object.metadata.deletionTimestamp) && object.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.?controller.orValue(false) && !(owner in oldObject.metadata.?ownerReferences.orValue([]))))
- name: workloads.kueue.x-k8s.io.sluice.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: sluice-webhook, namespace: sluice-system, port: 9443, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE, UPDATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, sluice-system]}
  matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != "system:serviceaccount:sluice-system:sluice"
  - name: checked-field-changes
    expression: >-
      request.operation == "CREATE" ||
      object.?spec.?podSets != oldObject.?spec.?podSets ||
      ["kueue.x-k8s.io/admission-gated-by",
      "kueue.x-k8s.io/elastic-job",
      "kueue.x-k8s.io/priority-boost",
      "kueue.x-k8s.io/workload-slice-name",
      "kueue.x-k8s.io/workload-slice-replacement-for"].exists(key,
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
# A LocalQueue named "default" takes its namespace's unlabelled jobs. This call extends the webhooks to
# that namespace before the queue is stored, so that a job in the same file cannot slip past it.
- name: localqueues.kueue.x-k8s.io.sluice.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: sluice-webhook, namespace: sluice-system, port: 9443, path: /validate}
  failurePolicy: Fail
  sideEffects: NoneOnDryRun
  timeoutSeconds: 30 # for a crowd of them on a busy API server
  rules:
  - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [localqueues], operations: [CREATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, sluice-system]}
  matchConditions:
  - name: named-default
    expression: object.metadata.name == "default"
