from ansible.plugins.lookup import LookupBase

DOCUMENTATION = """
name: env
options:
  suffix: {default: own default, description: Not an option of the builtin plugin}
"""


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        self.set_options(direct=kwargs)
        return [f"own lookup, {self.get_option('suffix')}"]
