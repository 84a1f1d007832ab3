---
- name: Reconcile a MysqlCluster
  hosts: localhost
  gather_facts: false
  roles:
    - mysql
