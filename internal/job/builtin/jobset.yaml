- metadata: {name: jobsets.jobset.x-k8s.io}
  builtin: {framework: jobset.x-k8s.io/jobset, hook: jobset, keptChildLabel: jobset.sigs.k8s.io/jobset-name}
  spec:
    group: jobset.x-k8s.io
    version: v1alpha2
    kind: JobSet
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: jobset.sigs.k8s.io/jobset-controller
    notCopied: [/spec/ttlSecondsAfterFinished]
    podSets:
    - each: /spec/replicatedJobs
      nameFrom: /name
      template: /template/spec/template
      count: >-
        cel.bind(width, item.?template.?spec.?parallelism.orValue(1),
          item.?replicas.orValue(1) * math.least(width, item.?template.?spec.?completions.orValue(width)))
      remaining: >-
        cel.bind(width, item.?template.?spec.?parallelism.orValue(1),
          (item.?replicas.orValue(1) - job.?status.?replicatedJobsStatus.orValue([]).filter(s, s.name == item.name)[?0].?succeeded.orValue(0))
            * math.least(width, item.?template.?spec.?completions.orValue(width)))
      indexLabel: batch.kubernetes.io/job-completion-index
      subGroups: {indexLabel: jobset.sigs.k8s.io/job-index, count: "item.?replicas.orValue(1)"}
    succeeded: job.?status.?conditions.orValue([]).exists(c, c.type == "Completed" && c.status == "True")
    failed: job.?status.?conditions.orValue([]).exists(c, c.type == "Failed" && c.status == "True")
    message: job.status.conditions.filter(c, c.type in ["Completed", "Failed"] && c.status == "True")[0].?message.orValue("")
    active: job.?status.?replicatedJobsStatus.orValue([]).exists(s, s.?active.orValue(0) > 0)
    podsReady: >-
      job.spec.?replicatedJobs.orValue([]).all(r, r.?replicas.orValue(1) == 0 || job.?status.?replicatedJobsStatus.orValue([]).exists(s,
        s.name == r.name && s.?ready.orValue(0) + s.?succeeded.orValue(0) >= r.?replicas.orValue(1)))
