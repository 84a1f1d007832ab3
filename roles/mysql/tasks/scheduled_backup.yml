---
- name: Read the cluster's objects
  ansible.builtin.import_tasks: read.yml

- name: Require a server
  ansible.builtin.assert:
    that: mysql_backup_sources != []
    fail_msg: No server is ready to be backed up.
    quiet: true

- name: Require that the volume is free
  ansible.builtin.assert:
    that: mysql_active_jobs | selectattr('purpose', 'eq', 'backup') == []
    fail_msg: The backup before this one is still running.
    quiet: true

- name: Name the backup
  ansible.builtin.set_fact:
    mysql_backup: "{{ mysql_cluster }}-backup-{{ now(utc=true, fmt='%Y%m%d-%H%M%S') }}"

- name: Back up
  ansible.builtin.import_tasks: backup.yml
