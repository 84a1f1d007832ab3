- k8s: {template: page.yml.j2, apply: true}
- k8s:
    state: "{{ item.1 }}"
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ item.0 }}", namespace: "{{ space }}"}}
  loop: [[one, present], [two, present], [two, absent]]
- k8s:
    definition:
      {apiVersion: v1, kind: Secret, metadata: {name: key, namespace: "{{ space }}"}, stringData: {key: hush}}
  no_log: true
- k8s:
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: never, namespace: "{{ space }}"}}
  check_mode: true

- name: Other credentials are used for their own task only
  k8s_info: {kind: Secret, namespace: "{{ space }}", impersonate_user: nobody}
  register: refused
  ignore_errors: true
- name: A task with an address of its own does not inherit the authority that others trust
  k8s_info:
    kind: Secret
    namespace: "{{ space }}"
    host: "{{ (lookup('file', lookup('env', 'KUBECONFIG')) | from_json).clusters[0].cluster.server }}"
    api_key: unknown
  register: untrusted
  ignore_errors: true
  no_log: true
- k8s_info: {kind: ConfigMap, name: one, namespace: "{{ space }}"}
  register: allowed
- assert:
    that:
      - refused.resources | default([]) == []
      - "'CERTIFICATE_VERIFY_FAILED' in untrusted | string"
      - allowed.resources | length == 1

- name: A kind that is defined after discovery is found
  k8s:
    wait: true
    wait_sleep: 1
    wait_condition: {type: Established}
    definition:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: "gadgets.{{ space }}.example.com"}
      spec:
        group: "{{ space }}.example.com"
        scope: Namespaced
        names: {kind: Gadget, plural: gadgets}
        versions:
          - name: v1
            served: true
            storage: true
            subresources: {status: {}}
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  no_log: true
- k8s:
    definition:
      apiVersion: "{{ space }}.example.com/v1"
      kind: Gadget
      metadata: {name: gadget, namespace: "{{ space }}"}
      spec: "{{ spec }}"
- k8s_status:
    api_version: "{{ space }}.example.com/v1"
    kind: Gadget
    name: gadget
    namespace: "{{ space }}"
    status: {page: "{{ lookup('kubernetes.core.k8s', kind='ConfigMap', namespace=space, resource_name='page').data }}"}
