- name: Count the change
  set_fact: {handled: "{{ handled | default(0) | int + 1 }}"}
  listen: changes
