---
apiVersion: apps.example.com/v1
kind: MonitorStack
metadata:
  name: tower
spec:
  prometheus:
    retention: 2d
    scrapeInterval: 1s
