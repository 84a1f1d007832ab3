- hosts: localhost
  gather_facts: true
  gather_subset: ["!all", "!min", python, platform]
  tasks:
    - assert: {that: ansible_facts.python.executable == ansible_playbook_python}
    - name: A collection beside the playbook comes before the one that is installed
      kubernetes.core.k8s_info:
      register: beside
    - assert: {that: beside.mine}
    - add_host:
        name: "{{ item }}"
        groups: pair
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      loop: [left, right]

- hosts: pair
  gather_facts: false
  tasks:
    - name: Hosts run at the same time, or these would wait for each other
      shell: |
        touch {{ scratch }}/$$
        until [ "$(ls {{ scratch }} | wc -l)" = 2 ]; do sleep 0.05; done
      timeout: 60

- hosts: localhost
  gather_facts: false
  strategy: free
  tasks: &counting
    - set_fact: {count: "{{ count | default(0) | int + item }}"}
      loop: [1, 2]

- hosts: localhost
  gather_facts: false
  strategy: host_pinned
  tasks: *counting

- hosts: localhost
  gather_facts: false
  strategy: debug
  tasks:
    - assert: {that: count | int == 6}
    - meta: end_play
    - fail:
