---
- name: Destroy
  hosts: all
  gather_facts: false
  tasks:
    - name: Stop the operator and the cluster
      rolecall_step:
        name: destroy
