---
prerun: false
driver:
  name: molecule-rolecall
platforms:
  - name: local
    samples: [molecule/mysql/files/cluster.yaml]
    kubelet: [env, PYTHONPATH=tests, python, molecule/node]
    rbac: [config/rbac/role.yaml, config/rbac/reference_operators_role.yaml]
    heal: [ConfigMap, Service, PodDisruptionBudget]
    timeout: 300
