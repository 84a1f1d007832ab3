---
# One replica at a time, while all are caught up. The primary goes last, after switchover.yml has
# made it a replica, unless it is alone. A pod that is not ready need not wait, so that a bad
# change can be taken back.
- name: Delete an outdated pod, for the StatefulSet to make anew
  kubernetes.core.k8s:
    state: absent
    kind: Pod
    namespace: "{{ mysql_namespace }}"
    name: "{{ item.name }}"
    delete_options:
      preconditions: {uid: "{{ item.uid }}"}
  vars:
    outdated: "{{ mysql_servers | selectattr('outdated') | selectattr('wanted') | rejectattr('terminating') }}"
    broken: "{{ outdated | rejectattr('ready') | rejectattr('up') }}"
    due: >-
      {{ outdated | rejectattr('name', 'eq', mysql_record.primary if mysql_record.members | length > 1 else '')
         if mysql_all_caught_up and mysql_active_jobs == [] else [] }}
  loop: "{{ broken or due[-1:] }}"
  loop_control:
    label: "{{ item.name }}"
  register: mysql_replaced

- name: Announce it
  ansible.builtin.import_tasks: announce.yml
  vars:
    about: "{{ mysql_replaced.results | map(attribute='item.name') }}"
    reason: Replacing
    message: "{{ item }} restarts with the present version and configuration"
