# For promtool test rules. A series has one value a minute.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a failover is no alert, standbys alone are, and so is silence
  interval: 1m
  input_series:
  - {series: 'sluice_leader{instance="a"}', values: 1x9 0x30 stale}
  - {series: 'sluice_leader{instance="b"}', values: 0x11 1x7 0x9 1x10 stale}
  alert_rule_test:
  - eval_time: 16m
    alertname: SluiceNoLeader
  - eval_time: 26m
    alertname: SluiceNoLeader
    exp_alerts: &no-leader
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of Sluice leads, so no queued job starts or stops.
        description: The operator is down, cannot be scraped, or stands aside for Kueue. Its log says which.
  - eval_time: 35m
    alertname: SluiceNoLeader
  - eval_time: 50m
    alertname: SluiceNoLeader
    exp_alerts: *no-leader

- name: a wait of more than a day is one alert, for its queue alone
  interval: 1m
  input_series:
  - {series: 'sluice_oldest_waiting_workload_seconds{cluster_queue="gpu", replica_role="leader"}', values: 86100+60x19 0x9}
  - {series: 'sluice_oldest_waiting_workload_seconds{cluster_queue="gpu", replica_role="follower"}', values: 86100+60x19 0x9}
  - {series: 'sluice_oldest_waiting_workload_seconds{cluster_queue="cpu", replica_role="leader"}', values: 3600+60x29}
  alert_rule_test:
  - eval_time: 10m
    alertname: SluiceJobWaitingTooLong
  - eval_time: 15m
    alertname: SluiceJobWaitingTooLong
    exp_alerts:
    - exp_labels: {severity: warning, cluster_queue: gpu}
      exp_annotations:
        summary: A job has waited 1d 0h 10m 0s in ClusterQueue gpu.
        description: The QuotaReserved condition of its Workload says why, and whether it can ever fit.
  - eval_time: 20m
    alertname: SluiceJobWaitingTooLong

- name: one slow eviction is an alert, and a stream of quick ones is not
  interval: 1m
  input_series:
  - {series: 'sluice_oldest_eviction_seconds{cluster_queue="gpu"}', values: 0+60x29 0x9}
  - {series: 'sluice_oldest_eviction_seconds{cluster_queue="busy"}', values: 30x39}
  alert_rule_test:
  - eval_time: 20m
    alertname: SluiceEvictionStuck
  - eval_time: 21m
    alertname: SluiceEvictionStuck
    exp_alerts:
    - exp_labels: {severity: warning, cluster_queue: gpu}
      exp_annotations:
        summary: A job in ClusterQueue gpu was told to stop 21m 0s ago and still has quota.
        description: Look for pods that hang in termination, or a job whose own controller is down.
  - eval_time: 30m
    alertname: SluiceEvictionStuck

- name: quota without pods is an alert before the readiness timeout, and across a failover
  interval: 1m
  input_series:
  - {series: 'sluice_oldest_unready_workload_seconds{cluster_queue="gpu", replica_role="follower"}', values: 0+60x18 stale}
  - {series: 'sluice_oldest_unready_workload_seconds{cluster_queue="gpu", replica_role="leader"}', values: _x19 1140+60x10 0x9}
  - {series: 'sluice_oldest_unready_workload_seconds{cluster_queue="busy", replica_role="leader"}', values: 120x39}
  alert_rule_test:
  - eval_time: 20m
    alertname: SluiceQuotaHeldWithoutPods
  - eval_time: 21m
    alertname: SluiceQuotaHeldWithoutPods
    exp_alerts:
    - exp_labels: {severity: warning, cluster_queue: gpu}
      exp_annotations:
        summary: A job in ClusterQueue gpu has held quota for 21m 0s without ready pods.
        description: An admission check is pending, or its pods cannot be created, scheduled or started.
  - eval_time: 30m
    alertname: SluiceQuotaHeldWithoutPods

- name: a worker that stays away is an alert, and one that reconnects is not
  interval: 1m
  input_series:
  - {series: 'sluice_worker_cluster_connected{cluster="west"}', values: 1x4 0x9 1x9}
  - {series: 'sluice_worker_cluster_connected{cluster="east"}', values: 1x7 0x3 1x12}
  alert_rule_test:
  - eval_time: 9m
    alertname: SluiceWorkerLost
  - eval_time: 11m
    alertname: SluiceWorkerLost
    exp_alerts:
    - exp_labels: {severity: warning, cluster: west}
      exp_annotations:
        summary: Worker cluster west cannot be reached.
        description: The Active condition of its MultiKueueCluster says why. Its jobs are queued again after multiKueue.workerLostTimeout.
  - eval_time: 15m
    alertname: SluiceWorkerLost

- name: a slow sync is no alert, and one that is stuck is
  interval: 1m
  input_series:
  - {series: 'sluice_stalled_seconds{instance="a"}', values: 0 90 0 60 120 180}
  alert_rule_test:
  - eval_time: 1m
    alertname: SluiceStalled
  - eval_time: 5m
    alertname: SluiceStalled
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: Sluice has been stuck on one piece of work for 3m 0s.
        description: Its liveness probe will name that work, and have the replica restarted.

- name: one replica with a refused configuration is enough
  interval: 1m
  input_series:
  - {series: 'sluice_configuration_refused{instance="a"}', values: 0x12}
  - {series: 'sluice_configuration_refused{instance="b"}', values: 0x5 1x6}
  alert_rule_test:
  - eval_time: 5m
    alertname: SluiceConfigurationRefused
  - eval_time: 12m
    alertname: SluiceConfigurationRefused
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A replica of Sluice runs with an earlier configuration, and the next upgrade will not start.
        description: The first lines of its log say what is wrong with the ConfigMap sluice-config.

- name: a budget counts what is committed, and one of no hours is no alert
  interval: 1m
  input_series:
  - {series: 'sluice_budget_hours{cluster_queue="gpus",per="User",name="alice",resource="cpu",period="Month"}', values: 100x12}
  - {series: 'sluice_budget_spent_hours{cluster_queue="gpus",per="User",name="alice",resource="cpu",period="Month"}', values: 80x12}
  - {series: 'sluice_budget_committed_hours{cluster_queue="gpus",per="User",name="alice",resource="cpu",period="Month"}', values: 5x5 15x6}
  - {series: 'sluice_budget_hours{cluster_queue="gpus",per="User",name="bob",resource="cpu",period="Month"}', values: 0x12}
  - {series: 'sluice_budget_spent_hours{cluster_queue="gpus",per="User",name="bob",resource="cpu",period="Month"}', values: 1x12}
  - {series: 'sluice_budget_committed_hours{cluster_queue="gpus",per="User",name="bob",resource="cpu",period="Month"}', values: 0x12}
  alert_rule_test:
  - eval_time: 5m
    alertname: SluiceBudgetRunningOut
  - eval_time: 12m
    alertname: SluiceBudgetRunningOut
    exp_alerts:
    - exp_labels: {severity: warning, cluster_queue: gpus, per: User, name: alice, resource: cpu, period: Month}
      exp_annotations:
        summary: 95% of the cpu budget per User alice in ClusterQueue gpus is spent or committed.
        description: Once it is used up, jobs wait for its renewal, and those without a time limit are stopped. Its QueuePolicy can raise it.
