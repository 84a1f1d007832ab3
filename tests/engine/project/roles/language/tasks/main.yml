- debug: {msg: "{{ derived }}"}
- set_fact: {who: you}
- name: Greet {{ who }}
  debug: {var: derived}
- debug: {msg: never}
  when: who == 'me'
  register: skipped
- debug: {msg: verbose, verbosity: 2}
- name: Text from a resource stays text
  debug: {msg: "{{ item.key }} {{ item.value }} {{ spec.text }}"}
  loop: "{{ spec.labels | dict2items }}"
  register: texts
- assert:
    that:
      - skipped is skipped
      - "'42' not in texts.results[0].msg"
      - spec.sizes == [1, 2.5, none, true]
- debug: {msg: "{{ port }} {{ at }} {{ ansible_loop.last }}"}
  loop: "{{ ports }}"
  loop_control: {loop_var: port, index_var: at, extended: true, label: "p{{ port }}"}
  when: port != 80
- debug: {msg: "{{ item }}"}
  with_sequence: start=1 end=2
- debug: {msg: "{{ item.0.name }} {{ item.1 }}"}
  with_subelements: [[{name: a, parts: [x, y]}], parts]
- debug: {msg: "{{ item }}"}
  loop: []
- debug: {msg: "{{ lookup('template', 'page.j2') }} {{ lookup('template', 'brackets.j2') }}"}
- debug: {msg: "{{ 'a1' | regex_replace('(\\d)', '<\\1>') }} {{ missing | default(omit) is defined }}"}
- include_vars: extra.yml
- include_tasks: included.yml
  loop: [a, b]
  loop_control: {loop_var: part}
- import_tasks: included.yml
  vars: {part: "{{ from_file }}"}
- include_role: {name: language, tasks_from: included}
  vars: {part: role}
- assert: {that: "collected == ['a', 'b', 'HELLO', 'role']"}

- name: A block's keywords are evaluated for each task
  vars: {hide: "{{ secretive | default(false) }}"}
  no_log: "{{ hide }}"
  ignore_errors: "{{ hide }}"
  block:
    - debug: {msg: shown}
    - set_fact: {secretive: true}
    - fail: {msg: hidden}
- block:
    - fail: {msg: "stop at {{ item }}"}
      loop: [1, 2]
      when: item == 2
  rescue:
    - debug: {msg: "{{ ansible_failed_task.action }} {{ ansible_failed_result.msg }}"}
  always:
    - debug: {msg: always}
- debug: {msg: "{{ undefined_name }}"}
  ignore_errors: true
- debug: {msg: "{{ greeting | no_such_filter }}"}
  ignore_errors: true
- debug: {msg: "{{ unclosed"}
  ignore_errors: true
- debug: {msg: again}
  register: tries
  until: tries.attempts | default(0) == 2
  retries: 3
  delay: 0
- debug: {msg: changing}
  changed_when: true
  notify: changes
- meta: flush_handlers
- assert: {that: handled | int == 1}
- set_fact: {elsewhere: "{{ who }}"}
  delegate_to: localhost
- set_stats: {data: {status: {who: "{{ hostvars.localhost.elsewhere }}"}}}
