"""Quicker ways to the same answers, for the functions that profiles of real roles show."""

from __future__ import annotations

import os
import ssl
import sys
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import yaml

from rolecall.engine.host.warm.patching import TAGGED, wrap

_SCALARS = frozenset((bool, int, float, type(None)))


def install() -> None:
    """Before the libraries that modules use are imported."""
    _remember_proxies()
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # a process's first has OpenSSL load its algorithms
    if not TAGGED:
        _wrap_plain_data_directly()


def install_for_kubernetes() -> None:
    """The client parses its kubeconfig for every task, and with PyYAML's slow parser."""
    kube_config = sys.modules.get("kubernetes.config.kube_config")
    if not kube_config or not yaml.__with_libyaml__:
        return

    def safe_load(file: Any) -> Any:
        with suppress(yaml.YAMLError):
            return yaml.load(file, yaml.CSafeLoader)
        file.seek(0)
        return yaml.safe_load(file)

    vars(kube_config)["yaml"] = SimpleNamespace(**{**vars(yaml), "safe_load": safe_load})


def _remember_proxies() -> None:
    """Looking for them decodes the whole environment, five times a task."""
    last: list[Any] = [None, None]

    def proxies(original: Callable[[], dict[str, str]]) -> dict[str, str]:
        variables = getattr(os.environ, "_data", None)
        if variables is None or variables != last[0]:
            last[:] = variables and dict(variables), original()
        return dict(last[1])

    for name in ("getproxies_environment", "getproxies"):
        wrap(urllib.request, name, proxies)


def _wrap_plain_data_directly() -> None:
    """Each result is marked unsafe four times over, asking abstract classes about each value."""
    from ansible.utils import unsafe_proxy

    general, unsafe = unsafe_proxy.wrap_var, unsafe_proxy.AnsibleUnsafeText

    def wrap_var(value: Any) -> Any:
        kind = type(value)
        if kind is unsafe or kind in _SCALARS:
            return value
        if kind is str:
            return unsafe(value)
        if kind is dict:
            return {wrap_var(key): wrap_var(item) for key, item in value.items()}
        if kind is list:
            return [wrap_var(item) for item in value]
        return general(value)

    unsafe_proxy.wrap_var = wrap_var  # which the original calls for what a container holds
