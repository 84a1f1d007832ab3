---
- name: Back up a MysqlCluster on its schedule
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run this part of the role
      ansible.builtin.import_role:
        name: mysql
        tasks_from: scheduled_backup
