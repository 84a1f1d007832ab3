---
# The Services select on this label. The primary gets it last, after its predecessor has lost it,
# and no server gets it before a restore has ended.
- name: Label each pod with its role
  kubernetes.core.k8s:
    state: patched
    kind: Pod
    namespace: "{{ mysql_namespace }}"
    name: "{{ item.name }}"
    definition:
      metadata:
        labels: "{{ {mysql_role_label: item.due} }}"
  loop: "{{ lookup('ansible.builtin.template', 'facts/relabel.yml.j2') | from_yaml or [] }}"
