---
- name: Review a change to a MysqlCluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run this part of the role
      ansible.builtin.import_role:
        name: mysql
        tasks_from: validate
