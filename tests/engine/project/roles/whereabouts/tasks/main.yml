- {whereabouts: {}, register: plain}
- {whereabouts: {}, register: given, environment: {ANY: thing}}
- {whereabouts: {note: "{{ role_name | same }}"}, register: filtered}
- {whereabouts: {}, register: start, environment: {PYTHONHASHSEED: "1"}}
- {whereabouts: {}, register: other, vars: {ansible_python_interpreter: "{{ ansible_playbook_python | realpath }}"}}
- {whereabouts: {}, register: became, become: true, become_method: nobody_new}
- set_stats:
    data:
      ansible: "{{ ansible_version.full }}"
      places:
        plain: "{{ plain.place }}"
        environment: "{{ given.place }}"
        own filter: "{{ filtered.place }}"
        read by Python at start: "{{ start.place }}"
        another interpreter: "{{ other.place }}"
        become: "{{ became.place }}"
