"""What Ansible is asked to run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Target:
    type: Literal["role", "playbook"]
    path: Path
    """Absolute: the role's folder, or the playbook's file."""
