"""What takes the place of each container image: real programs, bound to the pod's address."""

from __future__ import annotations

import os
import shlex
import threading
from dataclasses import dataclass
from pathlib import Path

from debian_programs import unpacked
from rolecall.testing import program

_MYSQL_VERSIONS = ("8.4.0", "8.4.2")
# Makes the first data folder for real and copies it from then on, and keeps the server small.
_MYSQLD = """#!/bin/sh
small="--user=$(id -un) --innodb-buffer-pool-size=16M --innodb-redo-log-capacity=8M
    --innodb-log-buffer-size=1M --innodb-read-io-threads=1 --innodb-write-io-threads=1
    --innodb-log-writer-threads=OFF --innodb-doublewrite=OFF --replica-parallel-workers=2
    --performance-schema-instrument=%=OFF --performance-schema-digests-size=0
    --performance-schema-events-statements-history-long-size=0 --performance-schema-error-size=0"
case "$*" in
*--initialize-insecure*)
    exec 9>{seed}.lock && flock 9
    [ -d {seed} ] || {{ {mysqld} "$@" $small --datadir={seed} && rm {seed}/auto.cnf; }} || exit
    for last; do :; done
    exec cp -R {seed} "${{last#--datadir=}}"
esac
exec {mysqld} "$@" $small --bind-address="$POD_IP"
"""
_PROMETHEUS = """#!/bin/sh
exec {prometheus} "$@" --web.listen-address="$POD_IP:9090"
"""


@dataclass(frozen=True)
class Image:
    path: str
    entrypoint: tuple[str, ...] = ()
    real: bool = True
    """If not, the pod gets its files and is called Ready, but its command is not run."""


class Images:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._lock = threading.Lock()

    def pull(self, reference: str) -> Image:
        name, _, tag = reference.rpartition("/")[2].partition(":")
        folder = self._home / f"{name}-{tag}"
        path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        with self._lock:
            if name == "mysql":
                if tag not in _MYSQL_VERSIONS:
                    raise FileNotFoundError(f"there is no image {reference}")
                server = program("mysqld", f"mysql-server={tag}")
                clients = program("mysql", "mysql-client=8.4.2").parent
                _script(folder / "mysqld", _MYSQLD, mysqld=server, seed=folder / "seed")
                return Image(f"{folder}{os.pathsep}{clients}{os.pathsep}{path}")
            if name == "prometheus":
                server = unpacked("prometheus", "prometheus")
                _script(folder / "prometheus", _PROMETHEUS, prometheus=server)
                return Image(path, ("prometheus",))
        return Image(path, real=False)


def _script(path: Path, text: str, **paths: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True)
        path.write_text(text.format(**{key: shlex.quote(str(each)) for key, each in paths.items()}))
        path.chmod(0o755)
