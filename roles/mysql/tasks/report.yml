---
- name: Sum up the cluster
  ansible.builtin.set_fact:
    mysql_report: "{{ lookup('ansible.builtin.template', 'facts/status.yml.j2') | from_yaml }}"

- name: Write the status
  ansible.builtin.set_stats:
    data:
      status: "{{ mysql_report }}"

- name: Publish the metrics
  operator_sdk.util.osdk_metric:
    name: "{{ item.name }}"
    description: "{{ item.description }}"
    labels:
      resource_namespace: "{{ mysql_namespace }}"
      resource: "{{ mysql_cluster }}"
    gauge: {set: "{{ item.value }}"}
  loop: "{{ lookup('ansible.builtin.template', 'facts/metrics.yml.j2') | from_yaml }}"
  changed_when: false

- name: Announce a change of health
  ansible.builtin.import_tasks: announce.yml
  vars:
    reason: Health{{ mysql_report.health }}
    message: "{{ mysql_report.conditions.0.message }}"
  when: mysql_report.health != mysql_status.health | default(mysql_report.health)

- name: Announce a new backup
  ansible.builtin.import_tasks: announce.yml
  vars:
    reason: BackedUp
    message: "{{ mysql_report.backups | last }} is complete"
  when: mysql_report.lastBackupTime != mysql_status.lastBackupTime | default(none)

# Kubernetes has no event for a replica that connects or catches up.
- name: Look again soon
  operator_sdk.util.requeue_after:
    time: 5s
  when: mysql_report.phase != 'Running' and mysql_up | length > 0
