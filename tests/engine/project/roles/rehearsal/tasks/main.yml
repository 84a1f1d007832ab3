- command: touch {{ scratch }}/skipped
- copy: {content: text, dest: "{{ scratch }}/copied"}
  diff: true
- command: touch {{ scratch }}/forced
  check_mode: false
- assert:
    that:
      - ansible_check_mode and ansible_verbosity == 1
      - query('fileglob', scratch ~ '/*') | map('basename') | list == ['forced']
