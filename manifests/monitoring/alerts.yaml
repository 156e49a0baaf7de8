# Every replica shows the gauges of the queues, so "max by" makes one alert of them that outlasts a failover.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sluice
  namespace: sluice-system
spec:
  groups:
  - name: sluice
    rules:
    - alert: SluiceNoLeader
      expr: absent(sluice_leader == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No replica of Sluice leads, so no queued job starts or stops.
        description: The operator is down, cannot be scraped, or stands aside for Kueue. Its log says which.
    - alert: SluiceStalled
      # It fires before --stall-timeout, by default 5m, has the replica restarted.
      expr: max(sluice_stalled_seconds) > 2 * 60
      labels:
        severity: critical
      annotations:
        summary: Sluice has been stuck on one piece of work for {{ $value | humanizeDuration }}.
        description: Its liveness probe will name that work, and have the replica restarted.
    - alert: SluiceConfigurationRefused
      expr: max(sluice_configuration_refused) == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A replica of Sluice runs with an earlier configuration, and the next upgrade will not start.
        description: The first lines of its log say what is wrong with the ConfigMap sluice-config.
    - alert: SluiceJobWaitingTooLong
      expr: max by (cluster_queue) (sluice_oldest_waiting_workload_seconds) > 24 * 3600
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A job has waited {{ $value | humanizeDuration }} in ClusterQueue {{ $labels.cluster_queue }}.
        description: The QuotaReserved condition of its Workload says why, and whether it can ever fit.
    - alert: SluiceEvictionStuck
      expr: max by (cluster_queue) (sluice_oldest_eviction_seconds) > 15 * 60
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A job in ClusterQueue {{ $labels.cluster_queue }} was told to stop {{ $value | humanizeDuration }} ago and still has quota.
        description: Look for pods that hang in termination, or a job whose own controller is down.
    - alert: SluiceQuotaHeldWithoutPods
      # It fires before waitForPodsReady.timeout, by default 30m, evicts the job and starts the count again.
      expr: max by (cluster_queue) (sluice_oldest_unready_workload_seconds) > 15 * 60
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A job in ClusterQueue {{ $labels.cluster_queue }} has held quota for {{ $value | humanizeDuration }} without ready pods.
        description: An admission check is pending, or its pods cannot be created, scheduled or started.
    - alert: SluiceBudgetRunningOut
      # A budget of 0 hours is a ban, and nothing to be told of.
      expr: max by (cluster_queue, per, name, resource, period) ((sluice_budget_spent_hours + sluice_budget_committed_hours) / (sluice_budget_hours > 0)) > 0.9
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: '{{ $value | humanizePercentage }} of the {{ $labels.resource }} budget per {{ $labels.per }} {{ $labels.name }} in ClusterQueue {{ $labels.cluster_queue }} is spent or committed.'
        description: Once it is used up, jobs wait for its renewal, and those without a time limit are stopped. Its QueuePolicy can raise it.
    - alert: SluiceWorkerLost
      expr: max by (cluster) (sluice_worker_cluster_connected) == 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Worker cluster {{ $labels.cluster }} cannot be reached.
        description: The Active condition of its MultiKueueCluster says why. Its jobs are queued again after multiKueue.workerLostTimeout.
