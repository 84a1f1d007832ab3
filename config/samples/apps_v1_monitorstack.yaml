---
apiVersion: apps.example.com/v1
kind: MonitorStack
metadata:
  name: watchtower
spec:
  prometheus:
    storage: 10Gi
    retention: 15d
    scrapeTargets: []
  grafana:
    datasources:
      - {name: Logs, type: loki, url: "http://loki.logging.svc:3100"}
