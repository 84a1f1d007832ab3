"""How much of a run's output reaches the operator. Lengths are in characters."""

MESSAGE = 16 * 1024
"""Of a failure, and of each task's message and output: the beginning."""

STDOUT = 256 * 1024
"""Of all that Ansible printed: the end."""

MARGIN = 32 * 1024
"""Sent beyond those two and cut after masking, so that no cut leaves a part of a secret."""

EVENT = 64 * 1024
"""An event longer than this is kept without the task's result."""

EVENTS = 1024 * 1024
"""Of a run's events: the last."""

STATS = 4 * 1024 * 1024
"""More `set_stats` data than this fails the run. The API server takes 3 MiB in a request."""

LINE = 16 * 1024 * 1024
"""Bytes in one report to the operator, which the limits above stay under."""

KEPT_RUNS = 1000
KEPT_BYTES = 64 * 1024 * 1024
