---
- name: Work out who joins and who leaves
  ansible.builtin.set_fact:
    mysql_leaving: "{{ leaving }}"
    mysql_joining: >-
      {{ mysql_up | map(attribute='name')
         | difference([mysql_record.primary] + leaving + cloning + mysql_followers | map(attribute='name'))
         | intersect(mysql_wanted + mysql_record.members.keys() | list) | sort }}
    mysql_lossless: "{{ replicas > 1 and (mysql_record.lossless or mysql_primary.semi_sync) }}"
    mysql_to_fence: >-
      {{ (mysql_up | selectattr('writable') + mysql_up | selectattr('offline'))
         | rejectattr('name', 'eq', mysql_record.primary) }}
  vars:
    cloning: "{{ mysql_active_jobs | map(attribute='name') | map('regex_replace', '-clone$', '') }}"
    # A replica that runs out of reach may still acknowledge writes, so it stays on record.
    unreachable: "{{ mysql_servers | selectattr('ready') | rejectattr('up') | map(attribute='name') }}"
    leaving: >-
      {{ mysql_record.members.keys() | difference(mysql_wanted + unreachable + [mysql_record.primary])
         if mysql_caught_up | selectattr('wanted') or (replicas == 1 and mysql_primary.wanted) else [] }}

- name: Fence a former primary that still takes writes
  ansible.builtin.import_tasks: fence.yml

- name: Change the membership
  ansible.builtin.include_tasks: join.yml
  when: mysql_joining + mysql_leaving != [] or mysql_lossless != mysql_record.lossless

# When a lone server gets replicas, commits start to wait only once one of them has caught up.
- name: Open the primary for writes
  community.mysql.mysql_query:
    login_host: "{{ mysql_primary.ip }}"
    query:
      - STOP REPLICA
      - RESET REPLICA ALL
      - SET GLOBAL rpl_semi_sync_source_enabled = {{ 'ON' if semi_sync else 'OFF' }}
      - SET GLOBAL offline_mode = OFF
      - SET GLOBAL read_only = OFF
  vars:
    semi_sync: "{{ mysql_record.lossless or (replicas > 1 and mysql_caught_up | length > 0) }}"
  when: not mysql_primary.open or mysql_primary.semi_sync != semi_sync
  timeout: 30
  changed_when: true
  register: mysql_opened

- name: See what came of it
  ansible.builtin.include_tasks: probe.yml
  when: mysql_opened is changed or mysql_joining != []

- name: Point the Services
  ansible.builtin.import_tasks: route.yml
