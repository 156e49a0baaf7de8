- metadata: {name: appwrappers.workload.codeflare.dev}
  builtin: {framework: workload.codeflare.dev/appwrapper, hook: appwrapper, startsApart: true}
  spec:
    group: workload.codeflare.dev
    version: v1beta2
    kind: AppWrapper
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: workload.codeflare.dev/appwrapper-controller
    succeeded: job.?status.?phase.orValue("") == "Succeeded"
    # What a failed AppWrapper deployed may be kept for a while, to be looked at.
    failed: >-
      job.?status.?phase.orValue("") == "Failed"
        && !job.status.?conditions.orValue([]).exists(c, c.type == "ResourcesDeployed" && c.status == "True")
    message: '"The AppWrapper has " + (job.status.phase == "Failed" ? "failed" : "succeeded")'
    active: job.?status.?conditions.orValue([]).exists(c, c.type == "QuotaReserved" && c.status == "True")
    podsReady: job.?status.?conditions.orValue([]).exists(c, c.type == "PodsReady" && c.status == "True")
    refuse:
    - when: >-
        !job.metadata.?annotations[?"sluice.dev/injected"].hasValue()
          && job.spec.?components.orValue([]).exists(c, size(c.?podSetInfos.orValue([])) > 0)
      message: podSetInfos in spec.components must be empty, since Sluice writes them when it starts the job
    # What is wrapped is charged as it is declared, and nothing follows it as it grows.
    - when: >-
        job.spec.?components.orValue([]).exists(c, cel.bind(spec, c.?template.?spec.orValue({}),
          [spec, spec.?rayClusterSpec.orValue({}), spec.?rayClusterConfig.orValue({})].exists(ray, ray.?enableInTreeAutoscaling.orValue(false))
            || spec.?dynamicAllocation.?enabled.orValue(false) || size(spec.?elasticPolicy.?metrics.orValue([])) > 0))
      message: >-
        a component scales itself, by enableInTreeAutoscaling, dynamicAllocation or elasticPolicy.metrics, but an AppWrapper cannot be elastic
