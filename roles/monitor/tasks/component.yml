---
- name: Apply the volume, the configuration, the Service and the Deployment
  kubernetes.core.k8s:
    apply: true
    server_side_apply: "{{ monitor_apply }}"
    definition: "{{ lookup('ansible.builtin.template', 'component.yaml.j2') }}"
  register: monitor_applied

- name: Note the Deployment
  ansible.builtin.set_fact:
    monitor_deployments: "{{ monitor_deployments | combine({component.name: monitor_applied.result.results[-1].result}) }}"
