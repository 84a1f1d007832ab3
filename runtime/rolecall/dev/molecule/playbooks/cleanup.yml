---
- name: Delete
  hosts: all
  gather_facts: false
  tasks:
    - name: Delete the samples, and wait until their children are gone
      rolecall_step:
        name: delete
