---
- name: Reconcile a WebApp
  hosts: localhost
  gather_facts: false
  roles:
    - webapp
