---
resources:
  - apps_v1_webapp.yaml
