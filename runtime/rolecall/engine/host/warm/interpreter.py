"""The process that a module is called in: a fork that stands for a new Python.

Each call gets a new one, so a module can crash, hang or change its process freely. Only the few
modules that we know to leave nothing behind share one, for the length of a run, which keeps their
API client with its discovery and its connection.
"""

from __future__ import annotations

import atexit
import fcntl
import gc
import io
import os
import re
import runpy
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Any, NoReturn

from rolecall.engine.host.warm.world import ARCHIVE, World, follow_kubeconfig

if TYPE_CHECKING:
    from rolecall.engine.host.warm.payloads import Payload

_READ_AT_START = re.compile(
    r"(PYTHON|LD_|LC_|MALLOC_|GLIBC_|OPENSSL_|SSL_).*|LANG|LANGUAGE|TZ|HOME"
)
# Where a call leaves its arguments and warnings.
_STATEFUL = (
    "ansible.module_utils.basic",
    "ansible.module_utils.common.warnings",
    "ansible.module_utils._internal._traceback",
)


def read_at_start(variable: str) -> bool:
    """Whether Python or the C library reads it before any module runs."""
    return bool(_READ_AT_START.fullmatch(variable))


@dataclass(frozen=True)
class Call:
    payload: Payload
    arguments: bytes
    env: dict[str, str]
    """On top of the run's."""
    folder: str
    shared: bool
    """Whether it may share a process, which one with `env` may not."""


class Interpreters:
    def __init__(self, world: World) -> None:
        self.world = world
        self._shared: _Process | None = None

    def run(self, call: Call) -> tuple[int, bytes, bytes]:
        """The exit code, stdout and stderr."""
        self.world.compile(call.payload)
        if not call.shared or not self.world.has_room_for(call.payload):
            return _Process(self.world, call, shared=False).result()
        process = self._shared
        if not (process and process.take(call)):
            process = self._shared = _Process(self.world, call, shared=True)
        return process.result()


class _Process:
    def __init__(self, world: World, call: Call, shared: bool) -> None:
        self._owner, self._alive = os.getpid(), True
        self._outputs = [io.FileIO(os.memfd_create(name), "r+") for name in ("stdout", "stderr")]
        for output in self._outputs:
            fcntl.fcntl(output, fcntl.F_SETFL, os.O_APPEND)
        self._sent = {call.payload}
        self._pipe, theirs = Pipe()
        self._pid = os.fork()
        if not self._pid:
            _serve(world, call, theirs if shared else None, self._outputs)
        theirs.close()
        self._shared = shared

    def take(self, call: Call) -> bool:
        """Hand a further call to this process, if it is ours and still there."""
        if self._owner != os.getpid() or not self._alive:
            return False
        # A payload is a megabyte of source, which goes over once.
        payload = None if call.payload in self._sent else call.payload
        try:
            self._pipe.send((id(call.payload), payload, call.arguments, call.folder))
        except OSError:
            self._end()
            return False
        self._sent.add(call.payload)
        return True

    def result(self) -> tuple[int, bytes, bytes]:
        try:
            code = None
            if self._shared:
                with suppress(EOFError, OSError):
                    code = self._pipe.recv()
            if code is None:
                code = self._wait()
        except BaseException:  # the task's timeout
            self._end()
            raise
        stdout, stderr = map(_take, self._outputs)
        if not self._alive:
            self._end()
        return code, stdout, stderr

    def _wait(self) -> int:
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._alive = False
        return code if code >= 0 else 128 - code  # as the shell has it

    def _end(self) -> None:
        if self._alive:
            with suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
                self._wait()
        self._pipe.close()
        for output in self._outputs:
            output.close()


def _take(output: io.FileIO) -> bytes:
    output.seek(0)
    data = output.readall()
    output.truncate(0)
    return data


def _serve(world: World, call: Call, pipe: Connection | None, outputs: list[io.FileIO]) -> NoReturn:
    code = 1
    try:
        _start_afresh(pipe, outputs)
        world.enter(empty=not world.has_room_for(call.payload))
        code = _call_many(world, call, pipe) if pipe else _call(world, call)
        _finalize()
    finally:
        os._exit(code & 0xFF)


def _start_afresh(pipe: Connection | None, outputs: list[io.FileIO]) -> None:
    gc.freeze()
    atexit._clear()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(outputs[0].fileno(), 1)
    os.dup2(outputs[1].fileno(), 2)
    kept = pipe.fileno() if pipe else 2
    os.closerange(3, kept)
    os.closerange(kept + 1, 1 << 30)
    streams = vars(sys)
    streams["_replaced"] = sys.stdin, sys.stdout, sys.stderr  # freed, they would close 0, 1 and 2
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        mode, errors = "w" if number else "r", "backslashreplace" if number == 2 else "strict"
        stream = os.fdopen(number, mode, encoding="utf-8", errors=errors, closefd=False)
        streams[name] = streams[f"__{name}__"] = stream
    sys.argv[:] = [ARCHIVE]
    if logging := sys.modules.get("logging"):
        logging.root.handlers.clear()  # Ansible's log
        logging.root.setLevel(logging.WARNING)


def _call_many(world: World, call: Call, pipe: Connection) -> int:
    payloads = {id(call.payload): call.payload}
    while True:
        world.offer(call.payload)
        with _state_restored():
            code = _call(world, call)
        try:
            pipe.send(code)
            key, payload, arguments, folder = pipe.recv()
        except (EOFError, OSError):
            return 0
        call = Call(payloads.setdefault(key, payload), arguments, {}, folder, shared=True)


@contextmanager
def _state_restored() -> Iterator[None]:
    __import__(_STATEFUL[0])
    namespaces = [vars(sys.modules[name]) for name in _STATEFUL if name in sys.modules]
    saved = [dict(namespace) for namespace in namespaces]
    yield
    for namespace, before in zip(namespaces, saved, strict=True):
        namespace.update(before)
        for name in ("_global_warnings", "_global_deprecations"):
            namespace.get(name, []).clear()
    if client := sys.modules.get("kubernetes.client.configuration"):
        client.Configuration._default = None


def _call(world: World, call: Call) -> int:
    def main() -> None:
        os.chdir(call.folder)
        os.environ.update({"PWD": os.getcwd(), **call.env})  # noqa: PTH109
        tempfile.tempdir = None
        follow_kubeconfig()
        world.offer(call.payload)
        _run_module(call.payload, call.arguments)

    code = exit_code(main)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    return code


def _run_module(payload: Payload, arguments: bytes) -> None:
    """What is left of the AnsiballZ wrapper."""
    name = payload.name
    if "ansible/module_utils/_internal/_ansiballz/_loader.py" in payload.files:
        from ansible.module_utils._internal._ansiballz import _loader

        _loader.run_module(
            json_params=arguments,
            profile="legacy",
            module_fqn=name,
            modlib_path=ARCHIVE,
            extensions={},
        )
    from ansible.module_utils import basic

    basic._ANSIBLE_ARGS = arguments
    given: dict[str, Any] = {"_module_fqn": name, "_modlib_path": ARCHIVE}
    runpy.run_module(name, init_globals=given, run_name="__main__", alter_sys=True)
    print('{"msg": "New-style module did not handle its own exit", "failed": true}')
    sys.exit(1)


def exit_code(main: Callable[[], None]) -> int:
    """Call a program's `main` as Python would."""
    try:
        main()
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    return 1


def _finalize() -> None:
    """What Python does on its way out, short of freeing memory."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for thing in gc.get_objects():  # only those made since the fork
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(Exception):
                thing.flush()
    gc.collect()
