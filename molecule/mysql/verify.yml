---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Put the servers through their paces
      ansible.builtin.command:
        argv:
          - pytest
          - --exitfirst
          - --capture=no
          - --verbose
          - --override-ini=pythonpath=molecule/node molecule/mysql
          - molecule/mysql/test_{{ lookup('ansible.builtin.env', 'MYSQL_CHECKS') or 'lifecycle' }}.py
        chdir: "{{ playbook_dir }}/../.."
      environment:
        METRICS_ADDRESS: "{{ rolecall_metrics_address }}"
        OPERATOR_LOG: "{{ rolecall_log }}"
      changed_when: false
      failed_when: false
      register: checks

    - name: Show what was seen
      ansible.builtin.debug:
        msg: "{{ checks.stdout_lines + checks.stderr_lines }}"
      failed_when: checks.rc != 0
