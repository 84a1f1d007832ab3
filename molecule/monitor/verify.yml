---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Put the stack through its paces
      ansible.builtin.command:
        argv: [pytest, --exitfirst, --verbose, --override-ini=pythonpath=tests molecule/node, molecule/monitor]
        chdir: "{{ playbook_dir }}/../.."
      environment:
        METRICS_ADDRESS: "{{ rolecall_metrics_address }}"
      changed_when: false
      failed_when: false
      register: checks

    - name: Show what was seen
      ansible.builtin.debug:
        msg: "{{ checks.stdout_lines + checks.stderr_lines }}"
      failed_when: checks.rc != 0
