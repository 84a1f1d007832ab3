"""The processes that run Ansible. The operator's own process imports none of this.

    operator -> parent (one) -> supervisor (one a run, in ansible-runner) -> ansible-playbook

The stock engine's supervisor executes `ansible-playbook`. The warm engine's parent has imported
it, so its supervisor forks.
"""
