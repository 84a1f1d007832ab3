# A small operator: ten tasks, of which eight call the API.
- name: Refuse an empty greeting
  ansible.builtin.assert:
    that: greeting | length > 0

- name: Write the settings
  kubernetes.core.k8s:
    namespace: "{{ space }}"
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "{{ shop }}"}
      data: {greeting: "{{ greeting }}"}

- name: Read the session key
  kubernetes.core.k8s_info: {kind: Secret, namespace: "{{ space }}", name: "{{ shop }}"}
  register: stored
  no_log: true

- name: Choose the session key
  ansible.builtin.set_fact:
    key: "{{ stored.resources[0].data.key | default(lookup('password', '/dev/null') | b64encode) }}"
  no_log: true

- name: Store the session key
  kubernetes.core.k8s:
    namespace: "{{ space }}"
    definition:
      apiVersion: v1
      kind: Secret
      metadata: {name: "{{ shop }}"}
      data: {key: "{{ key }}"}
  no_log: true

- name: Run the shop
  kubernetes.core.k8s:
    namespace: "{{ space }}"
    apply: true
    definition: "{{ lookup('template', 'deployment.yaml.j2') | from_yaml }}"

- name: Give it a name in the cluster
  kubernetes.core.k8s:
    namespace: "{{ space }}"
    definition:
      apiVersion: v1
      kind: Service
      metadata: {name: "{{ shop }}"}
      spec: {clusterIP: None, selector: {shop: "{{ shop }}"}, ports: [{port: 8080}]}

- name: Admit traffic to its port alone
  kubernetes.core.k8s:
    namespace: "{{ space }}"
    definition:
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: {name: "{{ shop }}"}
      spec:
        podSelector: {matchLabels: {shop: "{{ shop }}"}}
        ingress: [{ports: [{port: 8080}]}]

- name: Read the Service
  kubernetes.core.k8s_info: {kind: Service, namespace: "{{ space }}", name: "{{ shop }}"}
  register: service

- name: Say where it is
  operator_sdk.util.k8s_status:
    api_version: "{{ api_version }}"
    kind: Widget
    namespace: "{{ space }}"
    name: "{{ shop }}"
    status:
      address: "{{ shop }}.{{ space }}:{{ service.resources[0].spec.ports[0].port }}"
