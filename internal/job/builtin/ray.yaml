- metadata: {name: rayclusters.ray.io}
  builtin: {framework: ray.io/raycluster, hook: ray, autoscaler: /spec/enableInTreeAutoscaling}
  spec:
    group: ray.io
    version: v1
    kind: RayCluster
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: ray.io/kuberay-operator
    podSets:
    - {name: head, template: /spec/headGroupSpec/template}
    - each: /spec/workerGroupSpecs
      nameFrom: /groupName
      template: /template
      count: &workers >-
        item.?suspend.orValue(false) ? 0 : math.greatest(item.?numOfHosts.orValue(1), 1)
          * math.greatest(item.?minReplicas.orValue(0), math.least(item.?replicas.orValue(1), item.?maxReplicas.orValue(2147483647)))
      elastic: &elastic
        minCount: math.greatest(item.?numOfHosts.orValue(1), 1) * item.?minReplicas.orValue(0)
        step: item.?numOfHosts.orValue(1)
        replicaLabel: ray.io/worker-group-replica-index
        sizeFields: [/replicas, /minReplicas, /maxReplicas, /suspend]
    # The state says "ready" only once all pods are, and goes on saying "suspended" until then.
    active: >-
      job.?status.?conditions.orValue([]).exists(c, c.type == "RayClusterSuspended")
        ? job.status.conditions.exists(c, c.type == "RayClusterSuspended" && c.status != "True")
        : job.?status.?state.orValue("") == "ready"
    podsReady: job.?status.?state.orValue("") == "ready"
    refuse:
    - when: job.spec.?enableInTreeAutoscaling.orValue(false) && job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true"
      message: spec.enableInTreeAutoscaling needs the annotation kueue.x-k8s.io/elastic-job with the value "true"

- metadata: {name: rayjobs.ray.io}
  builtin:
    framework: ray.io/rayjob
    hook: ray
    sizedByChild: RayCluster
    autoscaler: /spec/rayClusterSpec/enableInTreeAutoscaling
    # A job in InteractiveMode is in this state until somebody gives it a jobId.
    switchIgnoredIn: {path: /status/jobDeploymentStatus, from: Waiting, to: Suspending}
  spec:
    group: ray.io
    version: v1
    kind: RayJob
    suspend: /spec/suspend
    managedBy: /spec/managedBy
    ownController: ray.io/kuberay-operator
    podSets:
    - {name: head, template: /spec/rayClusterSpec/headGroupSpec/template}
    - {each: /spec/rayClusterSpec/workerGroupSpecs, nameFrom: /groupName, template: /template, count: *workers, elastic: *elastic}
    - name: submitter
      when: job.spec.?submissionMode.orValue("") in ["", "K8sJobMode"]
      template: /spec/submitterPodTemplate
      due: '!(job.?status.?jobDeploymentStatus.orValue("") in ["", "Suspended", "Initializing", "Retrying"])'
    succeeded: job.?status.?jobDeploymentStatus.orValue("") == "Complete"
    # KubeRay never takes a job out of ValidationFailed, even once it has been mended.
    failed: >-
      cel.bind(phase, job.?status.?jobDeploymentStatus.orValue(""),
        phase in ["Failed", "ValidationFailed"] || phase == "Complete" && job.status.?jobStatus.orValue("") != "SUCCEEDED")
    message: >-
      (job.status.jobDeploymentStatus == "ValidationFailed" ? "KubeRay has given the job up. Delete it, and create it mended. " : "")
        + job.status.?message.orValue("")
    active: '!(job.?status.?jobDeploymentStatus.orValue("") in ["", "Suspended"])'
    podsReady: job.?status.?rayClusterStatus.?state.orValue("") == "ready"
    skip: size(job.spec.?clusterSelector.orValue({})) > 0 && !has(job.spec.rayClusterSpec)
    refuse:
    - when: job.spec.?rayClusterSpec.?enableInTreeAutoscaling.orValue(false) && job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true"
      message: spec.rayClusterSpec.enableInTreeAutoscaling needs the annotation kueue.x-k8s.io/elastic-job with the value "true"
    - when: '!job.spec.?shutdownAfterJobFinishes.orValue(false)'
      message: spec.shutdownAfterJobFinishes must be true, or the job's cluster would outlive its quota
    - when: size(job.spec.?clusterSelector.orValue({})) > 0
      message: a job with spec.clusterSelector runs on an existing cluster, and must not have spec.rayClusterSpec

- metadata: {name: rayservices.ray.io}
  # KubeRay passes rayClusterConfig.suspend on only when it creates a cluster. From 1.7 it has spec.suspend,
  # which also stops and resumes one; an older CRD drops that field.
  builtin:
    framework: ray.io/rayservice
    hook: ray
    secondSwitch: /spec/suspend
    forwarded: [/spec/serveConfigV2]
    sizedByChild: RayCluster
    autoscaler: /spec/rayClusterConfig/enableInTreeAutoscaling
  spec:
    group: ray.io
    version: v1
    kind: RayService
    suspend: /spec/rayClusterConfig/suspend
    managedBy: /spec/managedBy
    ownController: ray.io/kuberay-operator
    podSets:
    - {name: head, template: /spec/rayClusterConfig/headGroupSpec/template}
    - {each: /spec/rayClusterConfig/workerGroupSpecs, nameFrom: /groupName, template: /template, count: *workers, elastic: *elastic}
    active: >-
      job.?status.?conditions.orValue([]).exists(c,
        c.type in ["Ready", "Suspending"] && c.status == "True" || c.type == "Suspended" && c.status == "False")
    podsReady: job.?status.?conditions.orValue([]).exists(c, c.type == "Ready" && c.status == "True")
    refuse:
    - when: job.spec.?rayClusterConfig.?enableInTreeAutoscaling.orValue(false) && job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true"
      message: spec.rayClusterConfig.enableInTreeAutoscaling needs the annotation kueue.x-k8s.io/elastic-job with the value "true"
