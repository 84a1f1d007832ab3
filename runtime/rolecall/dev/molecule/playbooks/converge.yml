---
- name: Converge
  hosts: all
  gather_facts: false
  tasks:
    - name: Apply the samples, and wait until they are Ready
      rolecall_step:
        name: converge
      tags: molecule-idempotence-notest

    - name: Run the roles again, and check that no task changes anything
      rolecall_step:
        name: idempotence
      when: "'molecule-idempotence-notest' in ansible_skip_tags"
