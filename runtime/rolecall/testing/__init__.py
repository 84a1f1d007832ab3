"""A real control plane on loopback, for an operator's own tests.

The names here are public. The modules behind them are not.
"""

from rolecall.testing.control_plane import ControlPlane
from rolecall.testing.processes import free_port
from rolecall.testing.programs import program
from rolecall.testing.waiting import eventually

__all__ = ["ControlPlane", "eventually", "free_port", "program"]
