---
groups:
  - name: targets
    rules:
      - alert: TargetDown
        expr: up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} of the job {{ $labels.job }} cannot be scraped."

  # Each replica of the operator has its own series, and max makes one alert of them.
  - name: mysql
    rules:
      - alert: MysqlClusterCritical
        expr: max by (resource_namespace, resource) (mysqlcluster_health) == 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Writes to {{ $labels.resource }} fail, or are about to. See its status.findings."
      - alert: MysqlClusterWarning
        expr: max by (resource_namespace, resource) (mysqlcluster_health) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} has little to spare. See its status.findings."
      - alert: MysqlReplicaLagging
        expr: max by (resource_namespace, resource) (mysqlcluster_replica_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.resource }} is {{ $value }} s behind."
      - alert: MysqlFailedOver
        expr: delta(max by (resource_namespace, resource) (mysqlcluster_failovers)[15m:30s]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.resource }} has lost a primary in the last 15 minutes."
      - alert: MysqlBackupFailed
        expr: max by (resource_namespace, resource) (mysqlcluster_backup_failed) > 0
        labels: {severity: warning}
        annotations:
          summary: "The latest backup of {{ $labels.resource }} has failed."
      - alert: MysqlBackupOverdue
        expr: time() - max by (resource_namespace, resource) (mysqlcluster_last_backup_timestamp_seconds > 0) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} has had no backup for over 26 hours."
      - alert: MysqlVolumeFilling
        expr: max by (resource_namespace, resource) (mysqlcluster_storage_used_ratio) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The volumes of {{ $labels.resource }} are {{ $value | humanizePercentage }} full."
