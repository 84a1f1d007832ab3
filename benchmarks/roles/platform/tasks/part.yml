# One component of a large operator, in the proportions of the AWX operator's installer: with its
# include, 25 tasks, of which 10 are skipped and 4 call the API. speed.py makes numbered copies.
- name: Name the objects of PART
  ansible.builtin.set_fact:
    PART_name: "{{ platform }}-PART"
    PART_image: "registry.example.com/PART:{{ version }}"

- name: Look for the credentials that the user named
  kubernetes.core.k8s_info: {kind: Secret, namespace: "{{ space }}", name: "{{ old_secret }}"}
  register: PART_given
  when: old_secret | length > 0
  no_log: true

- name: Look for the default credentials
  kubernetes.core.k8s_info: {kind: Secret, namespace: "{{ space }}", name: "{{ PART_name }}"}
  register: PART_found
  no_log: true

- name: Prefer the user's credentials
  ansible.builtin.set_fact: {PART_secret: "{{ PART_given.resources[0] }}"}
  when: PART_given.resources | default([]) | length > 0
  no_log: true

- name: Choose the password
  ansible.builtin.set_fact:
    PART_password: >-
      {{ PART_found.resources[0].data.password
         | default(lookup('password', '/dev/null') | b64encode) }}
  no_log: true

- name: Store the password
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: Secret
      metadata: {name: "{{ PART_name }}", namespace: "{{ space }}", labels: "{{ labels }}"}
      data: {password: "{{ PART_password }}"}
  no_log: true

- name: Migrate from an old installation
  when: old_secret | length > 0
  block:
    - name: Name the old database
      ansible.builtin.set_fact: {PART_old: "{{ PART_secret.data.host | b64decode }}"}
    - name: Stop the old PART
      kubernetes.core.k8s_scale:
        {kind: Deployment, namespace: "{{ space }}", name: "{{ PART_old }}", replicas: 0}
    - name: Copy its data
      kubernetes.core.k8s_exec: {namespace: "{{ space }}", pod: "{{ PART_old }}", command: migrate}
    - name: Note the migration
      ansible.builtin.set_fact: {PART_migrated: true}

- name: Start from the common settings
  ansible.builtin.set_fact: {PART_settings: "{{ settings | combine(extra_settings) }}"}

- name: Add the settings of PART
  ansible.builtin.set_fact:
    PART_settings: "{{ PART_settings | combine({item.key: item.value}) }}"
  loop:
    - {key: image, value: "{{ PART_image }}"}
    - {key: greeting, value: "{{ greeting }}"}

- name: Check the settings
  ansible.builtin.assert:
    that: [PART_settings.workers | int > 0, "PART_settings.log_level in ['info', 'debug']"]
    quiet: true

- name: Refuse an old version
  ansible.builtin.fail: {msg: "PART needs version 3, not {{ version }}"}
  when: version is version('3', '<')

- name: Write the settings
  kubernetes.core.k8s:
    apply: true
    definition: "{{ lookup('template', 'settings.yaml.j2') }}"
  vars: {object_name: "{{ PART_name }}", values: "{{ PART_settings }}"}
  register: PART_written

- name: Note whether PART must restart
  ansible.builtin.set_fact: {PART_restart: "{{ PART_written is changed }}"}

- name: Choose the storage class
  ansible.builtin.set_fact: {PART_storage: "{{ storage_class }}"}
  when: storage_class | length > 0

- name: Publish PART
  ansible.builtin.include_tasks: "{{ ingress }}.yml"
  when: ingress | lower in ['route', 'ingress']

- name: Choose the number of replicas
  ansible.builtin.set_fact: {PART_replicas: "{{ PART_settings.workers | int * 2 }}"}
  when: autoscale | bool

- name: Look for running pods
  kubernetes.core.k8s_info:
    kind: Pod
    namespace: "{{ space }}"
    label_selectors: ["component={{ PART_name }}"]
  register: PART_pods

- name: List them
  ansible.builtin.set_fact:
    PART_running: "{{ PART_pods.resources | map(attribute='metadata.name') | list }}"

- name: Take a checksum of the settings
  ansible.builtin.set_fact: {PART_checksum: "{{ PART_settings | to_json | hash('sha1') }}"}

- name: Add PART to the components
  ansible.builtin.set_fact: {components: "{{ components | default([]) + [PART_name] }}"}

- name: Report on PART
  ansible.builtin.debug: {msg: "{{ PART_name }} has {{ PART_running | length }} pods"}
