---
# The MysqlCluster sample gets Ready only on real servers, and `rolecall dev` runs no containers.
resources:
  - apps_v1_webapp.yaml
  - apps_v1_monitorstack.yaml
