"""The `ansible` packages as a module sees them, imported ahead beside the controller's own.

Under AnsiballZ a module gets its own copy of `ansible.module_utils`, untouched by the controller.
So there are two sets of these modules, and a module's process swaps ours in after the fork.
Libraries such as `kubernetes` are in memory once.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rolecall.engine.host.warm.payloads import Payload

ARCHIVE = "/ansible_payload.zip"
"""In `__file__` and tracebacks."""

_IMPORTS_KUBERNETES = re.compile(rb"(import|from) kubernetes")
# Imported only when a module of kubernetes.core first needs them.
_KUBERNETES = ("kubernetes.client.api_client", "kubernetes.client.configuration", "jsonpatch")


class World:
    def __init__(self, payloads: list[Payload]) -> None:
        self._importer = _Importer()
        self._modules: dict[str, ModuleType] = {}
        self._compiled: set[Payload] = set()
        self._env = dict(os.environ)
        self._variables_read: set[str] = set()
        files = self._importer.files
        for payload in payloads:
            files.update({name: payload.files[name] for name in payload.released})
            self.compile(payload)
        self._files = dict(files)
        mains = {payload.name: payload.source for payload in payloads}
        with self._entered(), _noting_reads(self._variables_read):
            for name in sorted(map(_module_name, files)):
                if b"__main__" in mains.get(name, b"__main__"):
                    with suppress(Exception, SystemExit):
                        importlib.import_module(name)
            sources = (source for payload in payloads for source in payload.files.values())
            if any(map(_IMPORTS_KUBERNETES.search, sources)):
                for name in _KUBERNETES:
                    with suppress(ImportError):
                        importlib.import_module(name)
            for name in mains:
                sys.modules.pop(name, None)
        self._variables_read.discard("KUBECONFIG")  # see follow_kubeconfig

    def compile(self, payload: Payload) -> None:
        """Before the fork, so that the next call has the code too."""
        if payload not in self._compiled:
            self._compiled.add(payload)
            for name, source in payload.files.items():
                with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                    self._importer.compiled(name, source)

    def was_imported_for(self, env: Mapping[str, str]) -> bool:
        """Whether what we imported ahead would have read the same in this environment."""
        return all(env.get(name) == self._env.get(name) for name in self._variables_read)

    def has_room_for(self, payload: Payload) -> bool:
        """Whether no file of the payload differs from one that is imported."""
        return all(
            self._files.get(name) == source or _module_name(name) not in self._modules
            for name, source in payload.files.items()
        )

    def enter(self, empty: bool) -> None:
        """For good, in a module's process."""
        self._controller = _take_ansible()  # kept, since freeing it would copy its pages
        sys.modules.update({} if empty else self._modules)
        sys.meta_path[:] = [self._importer, *filter(_is_pythons, sys.meta_path)]
        sys.path_hooks[:] = filter(_is_pythons, sys.path_hooks)
        self._finders, sys.path_importer_cache = sys.path_importer_cache, {}

    def offer(self, payload: Payload) -> None:
        self._importer.files = payload.files

    @contextmanager
    def _entered(self) -> Iterator[None]:
        meta_path, path_hooks = list(sys.meta_path), list(sys.path_hooks)
        self.enter(empty=True)
        try:
            yield
        finally:
            self._modules = _take_ansible()
            sys.modules.update(self._controller)
            sys.meta_path[:], sys.path_hooks[:] = meta_path, path_hooks
            sys.path_importer_cache = self._finders


def follow_kubeconfig() -> None:
    """The client reads KUBECONFIG when it is imported, which was before this run or task."""
    for name in ("kubernetes.config", "kubernetes.config.kube_config"):
        if module := sys.modules.get(name):
            location = os.environ.get("KUBECONFIG", "~/.kube/config")
            vars(module)["KUBE_CONFIG_DEFAULT_LOCATION"] = location


class _Importer:
    """Imports from a payload as zipimport would from its archive."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._code: dict[tuple[str, bytes], CodeType] = {}

    def _file(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((f for f in (f"{stem}/__init__.py", f"{stem}.py") if f in self.files), None)

    def compiled(self, file: str, source: bytes) -> CodeType:
        if (file, source) not in self._code:
            code = compile(source, f"{ARCHIVE}/{file}", "exec", dont_inherit=True)
            self._code[file, source] = code
        return self._code[file, source]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not (file := self._file(name)):
            return None
        spec = ModuleSpec(name, self, origin=f"{ARCHIVE}/{file}")  # type: ignore[arg-type]
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [f"{ARCHIVE}/{file.rpartition('/')[0]}"]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))

    def get_code(self, name: str) -> CodeType:
        file = self._file(name) or name
        return self.compiled(file, self.files[file])

    def get_source(self, name: str) -> str | None:
        file = self._file(name)
        return self.files[file].decode(errors="replace") if file else None


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _take_ansible() -> dict[str, ModuleType]:
    ours = ("ansible.", "ansible_collections")
    names = [name for name in sys.modules if name.startswith(ours) or name == "ansible"]
    return {name: sys.modules.pop(name) for name in names}


def _is_pythons(hook: Any) -> bool:
    return not str(getattr(hook, "__module__", "")).startswith("ansible.")


@contextmanager
def _noting_reads(names: set[str]) -> Iterator[None]:
    environ: Any = type(os.environ)
    original = environ.__getitem__

    def read(env: Any, name: str | bytes) -> Any:
        names.add(os.fsdecode(name))
        return original(env, name)

    environ.__getitem__ = read
    try:
        yield
    finally:
        environ.__getitem__ = original
