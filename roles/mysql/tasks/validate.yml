---
- name: Refuse what cannot be done
  ansible.builtin.assert:
    that: item.that
    fail_msg: "{{ item.otherwise }}"
    quiet: true
  vars:
    old: "{{ rolecall.old_object | default(_apps_example_com_mysqlcluster, true) }}"
    # A version that never started, such as a mistyped one, can be taken back.
    lowest: "{{ old.status.version | default(old.spec.version) }}"
  loop:
    - that: "{{ mysql_cluster is match('[a-z][-a-z0-9]{0,39}$') }}"
      otherwise: The name must start with a letter, and have at most 40 letters, digits and hyphens.
    - that: "{{ version is version(lowest, '>=') }}"
      otherwise: "spec.version: MySQL cannot go back from {{ lowest }} to {{ version }}."
    - that: "{{ storage | replace('i', '') | human_to_bytes >= old.spec.storage | replace('i', '') | human_to_bytes }}"
      otherwise: "spec.storage: volumes cannot shrink from {{ old.spec.storage }} to {{ storage }}."
    - that: "{{ storage_class_name | default('') == old.spec.storageClassName | default('') }}"
      otherwise: "spec.storageClassName: volumes cannot move to another class."
