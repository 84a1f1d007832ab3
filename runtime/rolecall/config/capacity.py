"""How many runs at once the container has room for."""

import math
import os
from pathlib import Path

_RUNS_PER_CPU = 2  # a run spends about half of its time waiting for the API server
_CPUS_WITHOUT_A_LIMIT = 4  # the other cores of a large node belong to other pods
_RESERVED = 256 * 2**20
_PER_RUN = 128 * 2**20


def concurrent_runs(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    cores = os.cpu_count() or 1
    cpus = min(cores, _cpu_limit(cgroup) or _CPUS_WITHOUT_A_LIMIT)
    runs = math.ceil(cpus * _RUNS_PER_CPU)
    for memory in _numbers(cgroup, "memory.max", "memory/memory.limit_in_bytes"):
        runs = min(runs, (memory - _RESERVED) // _PER_RUN)
    return max(runs, 1)


def _cpu_limit(cgroup: Path) -> float | None:
    numbers = _numbers(cgroup, "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return numbers[0] / numbers[1] if len(numbers) == 2 else None


def _numbers(cgroup: Path, *names: str) -> list[int]:
    """From the files of cgroup v2 or v1, whichever exist. No limit is `max` or `-1`."""
    files = (cgroup / name for name in names)
    words = (word for file in files if file.is_file() for word in file.read_text().split())
    return [int(word) for word in words if word.isdecimal()]
