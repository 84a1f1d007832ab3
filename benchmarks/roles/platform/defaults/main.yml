platform: "{{ ansible_operator_meta.name }}"
space: "{{ ansible_operator_meta.namespace }}"
labels:
  app.kubernetes.io/name: "{{ platform }}"
  app.kubernetes.io/managed-by: platform-operator
version: "3.1"
settings: {workers: 4, log_level: info, timeout: 30}
extra_settings: {}
ingress: none
storage_class: ""
old_secret: ""
autoscale: false
