shop: "{{ ansible_operator_meta.name }}"
space: "{{ ansible_operator_meta.namespace }}"
image: registry.example.com/shop:1
replicas: 2
