---
- name: Give Prometheus an identity that can be allowed to read metrics
  kubernetes.core.k8s:
    apply: true
    server_side_apply: "{{ monitor_apply }}"
    definition:
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: "{{ monitor_name }}-prometheus"
        namespace: "{{ monitor_namespace }}"

- name: Apply Prometheus
  ansible.builtin.import_tasks: component.yml
  vars:
    component:
      name: prometheus
      image: "{{ prometheus.image }}"
      storage: "{{ prometheus.storage }}"
      user: 65534
      account: "{{ monitor_name }}-prometheus"
      data_path: /prometheus
      config_path: /etc/prometheus
      ready_path: /-/ready
      files:
        prometheus.yml: "{{ lookup('ansible.builtin.template', 'prometheus.yml.j2') }}"
        alerts.yml: "{{ lookup('ansible.builtin.file', 'alerts.yml') }}"
      container:
        args:
          - --config.file=/etc/prometheus/prometheus.yml
          - --storage.tsdb.path=/prometheus
          - --storage.tsdb.retention.time={{ prometheus.retention }}
