---
- name: Apply the configuration, the Services and the StatefulSet
  kubernetes.core.k8s:
    apply: true
    server_side_apply: "{{ mysql_apply }}"
    definition: "{{ query('ansible.builtin.template', 'config.yaml.j2', 'services.yaml.j2', 'statefulset.yaml.j2') | join }}"
    hidden_fields: [metadata.managedFields, metadata.resourceVersion]
  register: mysql_applied
