#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.errors import WHOSE

AnsibleModule({}).exit_json(ping=WHOSE)
