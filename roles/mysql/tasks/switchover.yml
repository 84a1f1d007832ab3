---
# Closes the primary and lets a successor catch up. The election that follows does the rest, and
# reopens this primary if the successor still lacks anything.
- name: Hand over, once every replica that stays is up to date
  vars:
    staying: "{{ mysql_caught_up | selectattr('wanted') }}"
  when: mysql_successor != "" or (staying | length > 0 and (not mysql_primary.wanted or staying | selectattr('outdated') == []))
  block:
    - name: Choose the successor
      ansible.builtin.set_fact:
        mysql_successor: "{{ staying | sort(attribute='outdated') | map(attribute='name') | first }}"

    - name: Fence the primary
      ansible.builtin.import_tasks: fence.yml
      vars:
        mysql_to_fence: ["{{ mysql_primary }}"]

    - name: Read where it stopped
      ansible.builtin.import_tasks: probe.yml

    - name: Let the successor catch up
      community.mysql.mysql_query:
        login_host: "{{ (mysql_servers | selectattr('name', 'eq', mysql_successor) | first).ip }}"
        query: SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 10)
        positional_args: ["{{ mysql_primary.executed | default('') }}"]
      timeout: 15
      register: mysql_catch_up
      ignore_errors: true  # the election must follow whatever happens here
