from ansible.plugins.become import BecomeBase

DOCUMENTATION = """
name: nobody_new
options:
  become_user: {default: root, description: Unused}
  become_pass: {description: Unused}
  become_flags: {description: Unused}
  become_exe: {description: Unused}
"""


class BecomeModule(BecomeBase):
    name = "nobody_new"

    def build_become_command(self, cmd, shell):
        super().build_become_command(cmd, shell)
        return cmd
