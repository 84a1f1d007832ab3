---
- name: Read the cluster's objects
  ansible.builtin.import_tasks: read.yml

- name: Check that a backup can start
  ansible.builtin.assert:
    that: item.that
    fail_msg: "{{ item.otherwise }}"
    quiet: true
  loop:
    - that: "{{ mysql_backup_sources != [] }}"
      otherwise: No server is ready to be backed up.
    - that: "{{ mysql_active_jobs | selectattr('purpose', 'eq', 'backup') == [] }}"
      otherwise: The backup before this one is still running.

- name: Name it
  ansible.builtin.set_fact:
    mysql_backup: "{{ mysql_cluster }}-backup-{{ now(utc=true, fmt='%Y%m%d-%H%M%S') }}"

- name: Back up
  ansible.builtin.import_tasks: backup.yml
