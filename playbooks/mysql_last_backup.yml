---
- name: Back up a MysqlCluster before it is deleted
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run this part of the role
      ansible.builtin.import_role:
        name: mysql
        tasks_from: last_backup
