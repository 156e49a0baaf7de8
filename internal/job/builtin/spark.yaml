- metadata: {name: sparkapplications.sparkoperator.k8s.io}
  builtin: {framework: sparkoperator.k8s.io/sparkapplication, hook: spark, sizedByPods: true}
  spec:
    group: sparkoperator.k8s.io
    version: v1beta2
    kind: SparkApplication
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: sparkoperator.k8s.io/spark-operator
    notCopied: [/spec/timeToLiveSeconds]
    podSets:
    - {name: driver, template: /spec/driver}
    - name: executor
      template: /spec/executor
      count: >-
        cel.bind(instances, job.spec.?executor.?instances.orValue(int(job.spec.?sparkConf[?"spark.executor.instances"].orValue("1"))),
          job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true" ? instances : math.greatest(instances,
            job.spec.?dynamicAllocation.?initialExecutors.orValue(int(job.spec.?sparkConf[?"spark.dynamicAllocation.initialExecutors"].orValue("0"))),
            job.spec.?dynamicAllocation.?minExecutors.orValue(int(job.spec.?sparkConf[?"spark.dynamicAllocation.minExecutors"].orValue("0")))))
      elastic:
        # A driver with no executor at all would have quota and do nothing.
        minCount: >-
          math.greatest(1, job.spec.?dynamicAllocation.?minExecutors.orValue(int(job.spec.?sparkConf[?"spark.dynamicAllocation.minExecutors"].orValue("0"))))
        replicaLabel: spark-exec-id
      # The driver asks for executors when it likes, and may go on after it has let them go.
      due: >-
        cel.bind(pods, job.?status.?executorState.orValue({}), size(pods) > 2000 || pods.exists(p, pods[p] in ["PENDING", "RUNNING"]))
    succeeded: job.?status.?applicationState.?state.orValue("") == "COMPLETED"
    # SUBMISSION_FAILED is not the end: the operator either tries again or goes on to FAILED.
    failed: job.?status.?applicationState.?state.orValue("") == "FAILED"
    message: job.status.applicationState.?errorMessage.orValue("")
    active: '!(job.?status.?applicationState.?state.orValue("") in ["", "SUSPENDED"])'
    # Looking at each of many thousand executors would pass the cost limit. By default the operator lists only the
    # first 1,000, so a larger job is found ready by its pods.
    podsReady: >-
      job.?status.?applicationState.?state.orValue("") == "RUNNING"
        && cel.bind(pods, job.status.?executorState.orValue({}), size(pods) > 2000 ? size(pods) : size(pods.filter(p, pods[p] in ["RUNNING", "COMPLETED"])))
          >= job.spec.?executor.?instances.orValue(int(job.spec.?sparkConf[?"spark.executor.instances"].orValue("1")))
    priorityClass: job.spec.?driver.?priorityClassName.or(job.spec.?executor.?priorityClassName).orValue("")
    refuse:
    - when: '!(job.spec.?mode.orValue("") in ["", "cluster"])'
      message: spec.mode must be cluster, since otherwise the driver is not a pod
    - when: >-
        job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true" && (job.spec.?dynamicAllocation.?enabled.orValue(false)
          || ["spark.dynamicAllocation.enabled", "spark.streaming.dynamicAllocation.enabled"].exists(key,
            job.spec.?sparkConf[?key].orValue("").matches("(?i)^ *true *$")))
      message: >-
        spec.dynamicAllocation, spark.dynamicAllocation.enabled or its like for streaming is on, which needs the annotation kueue.x-k8s.io/elastic-job with the value "true"
    - when: job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") == "true" && job.spec.?sparkVersion.orValue("").matches("^[012][.]")
      message: an elastic job needs Spark 3 or later, since no earlier release gives its pods a scheduling gate
    - when: '["driver", "executor"].exists(role, job.spec.?sparkConf[?"spark.kubernetes." + role + ".podTemplateFile"].hasValue())'
      message: >-
        spec.sparkConf names a podTemplateFile, whose containers and resource claims cannot be charged: use the role's template instead
    - when: >-
        ["driver", "executor"].exists(role,
          job.spec.?sparkConf[?"spark." + role + ".resource.gpu.vendor"].hasValue() && !job.spec[?role].?gpu.hasValue())
      message: spec.sparkConf asks for GPUs with resource.gpu.vendor, which is not charged; set gpu in that role too
