---
argument_specs:
  main:
    short_description: A stateless web application behind a Service.
    options:
      image:
        type: str
        required: true
        description: The container image to run.
      replicas:
        type: int
        default: 1
        description: How many pods to run. With two or more, only one is evicted at a time.
      port:
        type: int
        default: 8080
        description: The port that the container listens on, and that the Service offers.
      resources:
        type: dict
        description: What each pod needs of its node.
        options:
          requests:
            type: dict
            description: The amounts to reserve, such as cpu and memory.
          limits:
            type: dict
            description: The amounts not to exceed.
