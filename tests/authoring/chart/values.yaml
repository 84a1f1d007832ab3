---
pageTitle: Welcome
replicaCount: 1
