"""The warm engine. Only this package touches the internals of Ansible and ansible-runner.

| File | Job |
|---|---|
| `preload`, `survey` | in the parent: find what the project uses, and load it |
| `playbook` | start `ansible-playbook` by forking |
| `plugins`, `templates`, `shortcuts` | do once what stock does again and again |
| `inline`, `guards` | run a task without a worker, until it does something that needs one |
| `modules`, `payloads` | call a local Python module without AnsiballZ |
| `interpreter`, `world` | the process in which it is called, and what that has imported |
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rolecall.engine.host.installation import Installation
    from rolecall.engine.host.warm.playbook import Launcher

TESTED = ("2.18", "2.19")


class UnavailableError(Exception):
    """The stock engine must be used, for the reason given."""


def warm_up(installation: Installation) -> Launcher:
    """Make this process a parent to fork runs from. Call it once."""
    try:
        from ansible.release import __version__ as version

        if ".".join(version.split(".")[:2]) not in TESTED:
            raise UnavailableError(f"ansible-core {version} is not one of {', '.join(TESTED)}")
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux")
        from rolecall.engine.host.warm.playbook import Launcher

        return Launcher(installation)
    except UnavailableError:
        raise
    except (Exception, SystemExit) as error:
        raise UnavailableError(f"Ansible could not be loaded ahead: {error!r}") from error
