---
webapp_labels:
  app.kubernetes.io/name: webapp
  app.kubernetes.io/instance: "{{ ansible_operator_meta.name }}"
webapp_metadata:
  name: "{{ ansible_operator_meta.name }}"
  namespace: "{{ ansible_operator_meta.namespace }}"
  labels: "{{ webapp_labels }}"
# From the resource as written: in `resources`, a key such as ephemeral-storage is snake_cased.
webapp_resources: "{{ _apps_example_com_webapp.spec.resources | default({}) }}"
