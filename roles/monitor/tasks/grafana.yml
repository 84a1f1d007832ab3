---
- name: Read the Secret with the password of admin
  kubernetes.core.k8s_info:
    kind: Secret
    namespace: "{{ monitor_namespace }}"
    name: "{{ grafana.admin_secret_name | default(monitor_name ~ '-grafana') }}"
  register: monitor_secret
  no_log: true

- name: Require the Secret that the spec names
  when: grafana.admin_secret_name is defined and monitor_secret.resources.0.data.password is undefined
  vars:
    monitor_problem: The Secret {{ grafana.admin_secret_name }} is missing, or has no key password.
  block:
    # Ready is this role's own, so a failure alone would leave it as it was.
    - name: Report that it is missing
      ansible.builtin.set_stats:
        data:
          status:
            conditions:
              - {type: Ready, status: "False", reason: SecretMissing, message: "{{ monitor_problem }}"}

    - name: Stop until it is there
      ansible.builtin.fail:
        msg: "{{ monitor_problem }}"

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
