---
- group: apps.example.com
  version: v1
  kind: WebApp
  playbook: playbooks/webapp.yml
  prune: true
  watchDependentStatus:
    - {group: apps, version: v1, kind: Deployment}
