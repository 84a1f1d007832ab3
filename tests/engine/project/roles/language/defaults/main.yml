greeting: hello
derived: "{{ greeting }} {{ who | default('nobody') }}"
ports: [80, 443]
