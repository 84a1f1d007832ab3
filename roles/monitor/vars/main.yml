---
monitor_name: "{{ ansible_operator_meta.name }}"
monitor_namespace: "{{ ansible_operator_meta.namespace }}"
monitor_apply: {field_manager: monitor, force_conflicts: true}
monitor_ports: {prometheus: 9090, grafana: 3000}
monitor_urls:
  prometheus: http://{{ monitor_name }}-prometheus.{{ monitor_namespace }}.svc:{{ monitor_ports.prometheus }}
  grafana: http://{{ monitor_name }}-grafana.{{ monitor_namespace }}.svc:{{ monitor_ports.grafana }}

# Filled as each component is applied.
monitor_deployments: {}
