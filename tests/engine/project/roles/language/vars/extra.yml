from_file: "{{ greeting | upper }}"
