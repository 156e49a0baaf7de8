- metadata: {name: jobs.batch}
  builtin:
    framework: batch/job
    # Up to Kubernetes 1.35 a template is frozen for as long as this is set, and nothing else clears it.
    clearOnStop: [/status/startTime]
    ownLabels: [job-name, controller-uid, batch.kubernetes.io/controller-uid]
    growing: [/status/succeeded, /status/failed]
    saysSuspended: true
    countsSucceededPods: true
    scheduling: /spec/scheduling
    minCountAnnotation: kueue.x-k8s.io/job-min-parallelism
    elasticWarnings:
    - when: >-
        job.metadata.annotations[?"sluice.dev/min-pods"].hasValue() && !job.spec.?podFailurePolicy.?rules.orValue([]).exists(rule,
          rule.action == "Ignore" && rule.?onPodConditions.orValue([]).exists(c, c.type == "DisruptionTarget"))
      message: >-
        each pod that a preemptor takes counts towards backoffLimit: give spec.podFailurePolicy a rule with the action Ignore
        for the pod condition DisruptionTarget
    shrinkFields:
    - {path: /spec/parallelism}
    - {path: /spec/completions, ifAnnotation: kueue.x-k8s.io/job-completions-equal-parallelism}
  spec:
    group: batch
    version: v1
    kind: Job
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: kubernetes.io/job-controller
    notCopied:
    # A worker makes its own selector.
    - /spec/selector
    - /spec/manualSelector
    - /spec/template/metadata/labels/job-name
    - /spec/template/metadata/labels/controller-uid
    - /spec/template/metadata/labels/batch.kubernetes.io~1controller-uid
    # A copy that vanished before its end was seen would be run again.
    - /spec/ttlSecondsAfterFinished
    podSets:
    - name: main
      template: /spec/template
      indexLabel: batch.kubernetes.io/job-completion-index
      count: math.least(job.spec.parallelism, job.spec.?completions.orValue(job.spec.parallelism))
      # The API server refuses a parallelism below the minCount of a gang, so a worker must get both in one write.
      elastic: {sizeFields: [/spec/parallelism, /spec/completions, /spec/scheduling/schedulingPolicy/gang/minCount]}
      # Once its outcome is decided, a Job only waits for its last pods to go.
      due: '!job.?status.?conditions.orValue([]).exists(c, c.type in ["SuccessCriteriaMet", "FailureTarget"] && c.status == "True")'
      remaining: >-
        cel.bind(total, job.spec.?completions.orValue(job.spec.parallelism),
          total - (job.spec.?completionMode.orValue("") == "Indexed"
            ? countIndexes(job.?status.?completedIndexes.orValue(""), total) + countIndexes(job.?status.?failedIndexes.orValue(""), total)
            : job.?status.?succeeded.orValue(0) + size(job.?status.?uncountedTerminatedPods.?succeeded.orValue([]))))
    succeeded: job.?status.?conditions.orValue([]).exists(c, c.type == "Complete" && c.status == "True")
    failed: job.?status.?conditions.orValue([]).exists(c, c.type == "Failed" && c.status == "True")
    message: job.status.conditions.filter(c, c.type in ["Complete", "Failed"] && c.status == "True")[0].?message.orValue("")
    active: job.?status.?active.orValue(0) != 0
    podsReady: >-
      cel.bind(total, job.spec.?completions.orValue(job.spec.parallelism),
        job.?status.?ready.orValue(0) + job.?status.?succeeded.orValue(0)
          + size(job.?status.?uncountedTerminatedPods.?succeeded.orValue([]))
          + countIndexes(job.?status.?failedIndexes.orValue(""), total)
        >= math.least(job.spec.parallelism, total))
    refuse:
    - when: >-
        job.metadata.?annotations[?"kueue.x-k8s.io/job-completions-equal-parallelism"].orValue("") in ["true", "True", "TRUE", "t", "T", "1"]
        && (job.spec.?completionMode.orValue("") != "Indexed" || job.spec.?completions.orValue(-1) != job.spec.parallelism)
      message: >-
        the annotation kueue.x-k8s.io/job-completions-equal-parallelism needs spec.completionMode Indexed,
        and spec.completions equal to spec.parallelism
