---
- name: Read the Secret with the password of admin
  kubernetes.core.k8s_info:
    kind: Secret
    namespace: "{{ monitor_namespace }}"
    name: "{{ grafana.admin_secret_name | default(monitor_name ~ '-grafana') }}"
  register: monitor_secret
  no_log: true

- name: Require the Secret that the spec names
  ansible.builtin.assert:
    that: monitor_secret.resources.0.data.password is defined
    fail_msg: The Secret {{ grafana.admin_secret_name }} is missing, or has no key password.
    quiet: true
  when: grafana.admin_secret_name is defined

- name: Keep the password in a Secret of our own otherwise
  kubernetes.core.k8s:
    apply: true
    server_side_apply: "{{ monitor_apply }}"
    definition:
      apiVersion: v1
      kind: Secret
      metadata:
        name: "{{ monitor_name }}-grafana"
        namespace: "{{ monitor_namespace }}"
      data:
        password: >-
          {{ grafana.admin_password | b64encode if grafana.admin_password is defined
             else monitor_secret.resources.0.data.password
                  | default(lookup('ansible.builtin.password', '/dev/null', chars=['ascii_letters']) | b64encode) }}
  when: grafana.admin_secret_name is undefined
  register: monitor_own_secret
  no_log: true

- name: Apply Grafana
  ansible.builtin.import_tasks: component.yml
  vars:
    secret: "{{ (monitor_own_secret.result | default(monitor_secret.resources.0)).metadata }}"
    component:
      name: grafana
      image: "{{ grafana.image }}"
      storage: "{{ grafana.storage }}"
      user: 472
      data_path: /var/lib/grafana
      config_path: /etc/grafana/provisioning/datasources
      ready_path: /api/health
      files:
        datasources.yaml: "{{ lookup('ansible.builtin.template', 'datasources.yaml.j2') }}"
      # Its version, since a digest of the password could be used to guess it.
      also_depends_on: "{{ secret.uid }}/{{ secret.resourceVersion }}"
      container:
        command: [sh, -c, "{{ lookup('ansible.builtin.file', 'grafana.sh') }}"]
        env:
          - name: GF_SECURITY_ADMIN_PASSWORD
            valueFrom:
              secretKeyRef: {name: "{{ secret.name }}", key: password}
