---
# For `promtool test rules`. The cluster `well` must raise nothing, and `ill` everything.
rule_files: [../../../roles/monitor/files/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="well"}', values: 1x30}
      - {series: 'up{job="ill"}', values: 0x30}
      - {series: 'mysqlcluster_health{resource="well"}', values: 0x30}
      - {series: 'mysqlcluster_health{resource="ill"}', values: 2x30}
      - {series: 'mysqlcluster_health{resource="weak"}', values: 1x30}
      - {series: 'mysqlcluster_replica_lag_seconds{resource="well"}', values: 5x30}
      - {series: 'mysqlcluster_replica_lag_seconds{resource="ill"}', values: 90x30}
      - {series: 'mysqlcluster_failovers{resource="well"}', values: 3x30}
      - {series: 'mysqlcluster_failovers{resource="ill"}', values: 0x19 1x10}
      - {series: 'mysqlcluster_backup_failed{resource="well"}', values: 0x30}
      - {series: 'mysqlcluster_backup_failed{resource="ill"}', values: 1x30}
      - {series: 'mysqlcluster_storage_used_ratio{resource="well"}', values: 0.5x30}
      - {series: 'mysqlcluster_storage_used_ratio{resource="ill"}', values: 0.9x30}
    promql_expr_test:
      - expr: count by (alertname, job, resource) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TargetDown", job="ill"}', value: 1}
          - {labels: '{alertname="MysqlClusterCritical", resource="ill"}', value: 1}
          - {labels: '{alertname="MysqlClusterWarning", resource="weak"}', value: 1}
          - {labels: '{alertname="MysqlReplicaLagging", resource="ill"}', value: 1}
          - {labels: '{alertname="MysqlFailedOver", resource="ill"}', value: 1}
          - {labels: '{alertname="MysqlBackupFailed", resource="ill"}', value: 1}
          - {labels: '{alertname="MysqlVolumeFilling", resource="ill"}', value: 1}

  - interval: 1h
    input_series:
      - {series: 'mysqlcluster_last_backup_timestamp_seconds{resource="well"}', values: 7200x27}
      - {series: 'mysqlcluster_last_backup_timestamp_seconds{resource="unscheduled"}', values: 0x27}
      - {series: 'mysqlcluster_last_backup_timestamp_seconds{resource="ill"}', values: 1x27}
    promql_expr_test:
      - expr: count by (alertname, resource) (ALERTS{alertstate="firing"})
        eval_time: 27h
        exp_samples:
          - {labels: '{alertname="MysqlBackupOverdue", resource="ill"}', value: 1}
