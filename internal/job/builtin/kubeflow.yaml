- metadata: {name: mpijobs.kubeflow.org}
  builtin: {framework: kubeflow.org/mpijob, keptChildLabel: app, resetsKeptChildren: true}
  spec:
    group: kubeflow.org
    version: v2beta1
    kind: MPIJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/mpi-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - name: launcher
      when: job.spec.?mpiReplicaSpecs.?Launcher.hasValue()
      template: /spec/mpiReplicaSpecs/Launcher/template
      count: job.spec.mpiReplicaSpecs.Launcher.?replicas.orValue(1)
      due: >-
        job.spec.?launcherCreationPolicy.orValue("") != "WaitForWorkersReady"
          || job.?status.?replicaStatuses.?Worker.?active.orValue(0) >= job.spec.mpiReplicaSpecs.?Worker.?replicas.orValue(0)
      indexLabel: &index training.kubeflow.org/replica-index
    - name: worker
      when: job.spec.?mpiReplicaSpecs.?Worker.hasValue()
      template: /spec/mpiReplicaSpecs/Worker/template
      count: job.spec.mpiReplicaSpecs.Worker.?replicas.orValue(0)
      indexLabel: *index
      firstIndex: "job.spec.?runLauncherAsWorker.orValue(false) ? 1 : 0"
    succeeded: &succeeded job.?status.?conditions.orValue([]).exists(c, c.type == "Succeeded" && c.status == "True")
    failed: &failed job.?status.?conditions.orValue([]).exists(c, c.type == "Failed" && c.status == "True")
    message: &message job.status.conditions.filter(c, c.type in ["Succeeded", "Failed"] && c.status == "True")[0].?message.orValue("")
    active: &active cel.bind(roles, job.?status.?replicaStatuses.orValue({}), roles.exists(r, roles[r].?active.orValue(0) != 0))
    # Running alone may mean just one pod. That is enough only for an elastic job, which trains with the workers that it has.
    podsReady: &podsReady >-
      job.?status.?conditions.orValue([]).exists(c, c.type == "Running" && c.status == "True") && (has(job.spec.elasticPolicy)
        || cel.bind(counts, job.status.?replicaStatuses.orValue({}), job.spec.all(key, !key.endsWith("ReplicaSpecs")
          || job.spec[key].all(role, !(role in counts) || job.spec[key][role].?replicas.orValue(1) <=
            counts[role].?active.orValue(0) + counts[role].?succeeded.orValue(0) + counts[role].?failed.orValue(0)))))
    priorityClass: &priorityClass job.spec.?runPolicy.?schedulingPolicy.?priorityClass.orValue("")
    # No webhook refuses these, and the controller neither starts nor stops such a job. It would have quota and no pods.
    refuse:
    - &oneLauncher
      when: "!job.spec.?mpiReplicaSpecs.?Launcher.hasValue() || job.spec.mpiReplicaSpecs.Launcher.?replicas.orValue(1) != 1"
      message: spec.mpiReplicaSpecs must have a Launcher with one replica, or the job's controller ignores the job
    - when: job.spec.?mpiReplicaSpecs.?Worker.hasValue() && job.spec.mpiReplicaSpecs.Worker.?replicas.orValue(0) < 1
      message: spec.mpiReplicaSpecs.Worker.replicas must be at least 1, or the MPI Operator ignores the job
    - when: job.spec.?mpiReplicaSpecs.orValue({}).exists(role, job.spec.mpiReplicaSpecs[role].?restartPolicy.orValue("") in ["Always", "ExitCode"])
      message: each restartPolicy in spec.mpiReplicaSpecs must be Never or OnFailure, or the MPI Operator ignores the job
    - when: >-
        job.?metadata.?name.hasValue() && !(job.metadata.name + "-worker-" + string(job.spec.?mpiReplicaSpecs.?Worker.?replicas.orValue(1) - 1))
          .matches("^[a-z][-a-z0-9]{0,62}$")
      message: >-
        metadata.name must begin with a letter, have no dot, and leave room for -worker-N in 63 characters, or the MPI Operator ignores the job

# The Training Operator installs its own CRD of this name, with another version. Its launcher is a pod, not a Job.
- metadata: {name: mpijobs.kubeflow.org}
  builtin: {framework: kubeflow.org/mpijob}
  spec:
    group: kubeflow.org
    version: v1
    kind: MPIJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/training-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - name: launcher
      when: job.spec.?mpiReplicaSpecs.?Launcher.hasValue()
      template: /spec/mpiReplicaSpecs/Launcher/template
    - name: worker
      when: job.spec.?mpiReplicaSpecs.?Worker.hasValue()
      template: /spec/mpiReplicaSpecs/Worker/template
      count: job.spec.mpiReplicaSpecs.Worker.?replicas.orValue(0)
      indexLabel: *index
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass
    refuse: [*oneLauncher]

# Prebuilt Workloads list these roles in an order that is not that of the alphabet.
- metadata: {name: tfjobs.kubeflow.org}
  builtin: {framework: kubeflow.org/tfjob}
  spec:
    group: kubeflow.org
    version: v1
    kind: TFJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/training-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - name: chief
      when: job.spec.?tfReplicaSpecs.?Chief.hasValue()
      template: /spec/tfReplicaSpecs/Chief/template
      count: job.spec.tfReplicaSpecs.Chief.?replicas.orValue(1)
      indexLabel: *index
    - name: master
      when: job.spec.?tfReplicaSpecs.?Master.hasValue()
      template: /spec/tfReplicaSpecs/Master/template
      count: job.spec.tfReplicaSpecs.Master.?replicas.orValue(1)
      indexLabel: *index
    - name: ps
      when: job.spec.?tfReplicaSpecs.?PS.hasValue()
      template: /spec/tfReplicaSpecs/PS/template
      count: job.spec.tfReplicaSpecs.PS.?replicas.orValue(1)
      indexLabel: *index
    - name: worker
      when: job.spec.?tfReplicaSpecs.?Worker.hasValue()
      template: /spec/tfReplicaSpecs/Worker/template
      count: job.spec.tfReplicaSpecs.Worker.?replicas.orValue(1)
      indexLabel: *index
    - name: evaluator
      when: job.spec.?tfReplicaSpecs.?Evaluator.hasValue()
      template: /spec/tfReplicaSpecs/Evaluator/template
      count: job.spec.tfReplicaSpecs.Evaluator.?replicas.orValue(1)
      indexLabel: *index
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass
    refuse:
    - when: job.spec.?tfReplicaSpecs.orValue({}).exists(role, !(role in ["Chief", "Master", "PS", "Worker", "Evaluator"]))
      message: the roles in spec.tfReplicaSpecs must be spelt Chief, Master, PS, Worker or Evaluator

- metadata: {name: pytorchjobs.kubeflow.org}
  builtin: {framework: kubeflow.org/pytorchjob}
  spec:
    group: kubeflow.org
    version: v1
    kind: PyTorchJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/training-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - each: /spec/pytorchReplicaSpecs
      template: /template
      count: item.?replicas.orValue(1)
      indexLabel: *index
      elastic:
        when: podSet == "worker"
        # The controller counts a worker that is being deleted as failed, which ends a job that restarts none.
        minCount: >-
          item.?restartPolicy.orValue("") == "Never" ? item.?replicas.orValue(1)
            : math.greatest(job.spec.?elasticPolicy.?minReplicas.orValue(item.?replicas.orValue(1)), 1)
        sizeFields: [/replicas]
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass
    refuse:
    - when: job.spec.?elasticPolicy.?metrics.hasValue() && job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") != "true"
      message: >-
        spec.elasticPolicy.metrics needs the annotation kueue.x-k8s.io/elastic-job with the value "true", or each step of the autoscaler would restart the training
    - when: '!has(job.spec.elasticPolicy) && job.?metadata.?annotations[?"kueue.x-k8s.io/elastic-job"].orValue("") == "true"'
      message: the annotation kueue.x-k8s.io/elastic-job needs spec.elasticPolicy, without which training does not go on with other workers

- metadata: {name: xgboostjobs.kubeflow.org}
  builtin: {framework: kubeflow.org/xgboostjob}
  spec:
    group: kubeflow.org
    version: v1
    kind: XGBoostJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/training-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - {each: /spec/xgbReplicaSpecs, template: /template, count: "item.?replicas.orValue(1)", indexLabel: *index}
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass

- metadata: {name: paddlejobs.kubeflow.org}
  builtin: {framework: kubeflow.org/paddlejob}
  spec:
    group: kubeflow.org
    version: v1
    kind: PaddleJob
    suspend: /spec/runPolicy/suspend
    managedBy: /spec/runPolicy/managedBy
    ownController: kubeflow.org/training-operator
    notCopied: [/spec/runPolicy/ttlSecondsAfterFinished]
    podSets:
    - {each: /spec/paddleReplicaSpecs, template: /template, count: "item.?replicas.orValue(1)", indexLabel: *index}
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass

- metadata: {name: jaxjobs.kubeflow.org}
  builtin: {framework: kubeflow.org/jaxjob}
  spec:
    group: kubeflow.org
    version: v1
    kind: JAXJob
    suspend: /spec/runPolicy/suspend
    # Its controller ignores runPolicy.managedBy, so a job that was sent to a worker would run on the manager too.
    podSets:
    - {each: /spec/jaxReplicaSpecs, template: /template, count: "item.?replicas.orValue(1)", indexLabel: *index}
    succeeded: *succeeded
    failed: *failed
    message: *message
    active: *active
    podsReady: *podsReady
    priorityClass: *priorityClass
