---
- name: Create
  hosts: all
  gather_facts: false
  tasks:
    - name: Start the cluster and the operator
      rolecall_step:
        name: create
        owner: "{{ _rolecall_owner }}"
