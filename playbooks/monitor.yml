---
- name: Reconcile a MonitorStack
  hosts: localhost
  gather_facts: false
  roles:
    - monitor
