---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Check that the samples are Ready
      rolecall_step:
        name: verify
