"""A Helm chart of the operator."""

from __future__ import annotations

import copy
import re
from pathlib import Path
from typing import Any

from rolecall.authoring.output import Files, dump, generated, header
from rolecall.authoring.packaging.release import Release, file_name, pod_of, replacing
from rolecall.authoring.render import render
from rolecall.core.kinds import Json

# Helm's template syntax is not YAML, so an object holds a marker where an expression belongs
# until it has been written out.
_VALUE, _ITEMS = "ROLECALL-VALUE ", "ROLECALL-ITEMS "
_POD_SETTINGS = (
    ("imagePullSecrets", list),
    ("nodeSelector", dict),
    ("tolerations", list),
    ("affinity", dict),
    ("priorityClassName", str),
)
_IMAGE = "(print .repository (ternary (print `:` .tag) (print `@` .digest) (empty .digest)))"


def chart_files(release: Release, folder: Path) -> Files:
    metadata = {
        "apiVersion": "v2",
        "name": release.name,
        "description": release.description,
        "type": "application",
        "version": release.version,
        "appVersion": release.version,
    }
    files = {
        folder / "Chart.yaml": generated("chart", metadata),
        folder / "values.yaml": header("chart") + _values(release),
    }
    for thing in (_deployment(release), *release.others):
        files[folder / "templates" / file_name(thing)] = header("chart") + _template(thing, release)
    return replacing("chart", folder, files)


def _values(release: Release) -> str:
    pod, container = pod_of(release.deployment)
    settings = {
        "replicas": release.deployment["spec"].get("replicas", 1),
        "resources": container.get("resources", {}),
        **{key: pod.get(key, empty()) for key, empty in _POD_SETTINGS},
    }
    values = {"image": release.image, "container": container, "settings": dump(settings)}
    return render("chart/values.yaml", **values)


def _deployment(release: Release) -> Json:
    deployment = copy.deepcopy(release.deployment)
    pod, container = pod_of(deployment)
    deployment["spec"]["replicas"] = f"{_VALUE}.Values.replicas"
    pod |= {key: f"{_VALUE}.Values.{key}" for key, _ in _POD_SETTINGS}
    container |= {
        "image": _VALUE + re.sub(r"\.(?=\w)", ".Values.image.", _IMAGE),
        "imagePullPolicy": f"{_VALUE}.Values.image.pullPolicy",
        "resources": f"{_VALUE}.Values.resources",
        "args": [*(container.get("args") or ()), f"{_ITEMS}.Values.extraArgs"],
        "env": [*(container.get("env") or ()), f"{_ITEMS}.Values.extraEnv"],
    }
    return deployment


def _template(thing: Json, release: Release) -> str:
    if thing["kind"] != "CustomResourceDefinition":
        return _text(_relocated(thing, release.namespace))
    # Not in crds/, where Helm would never upgrade them. Deleting one would delete its resources.
    kept = copy.deepcopy(thing)
    kept["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
    return "{{- if .Values.installCRDs }}\n" + _text(kept) + "{{- end }}\n"


def _relocated(value: Any, namespace: str | None, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _relocated(item, namespace, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_relocated(item, namespace) for item in value]
    return f"{_VALUE}.Release.Namespace" if (key, value) == ("namespace", namespace) else value


def _text(thing: Json) -> str:
    text = dump(thing, width=2**20).replace("{{", "{{ `{{` }}")
    text = re.sub(rf"{_VALUE}(.*)", r"{{ toJson \1 }}", text)
    return re.sub(rf"(?m)^( *)- {_ITEMS}(.*)", _items, text)


def _items(found: re.Match[str]) -> str:
    indent, expression = found.groups()
    lines = ("{{- range " + expression + " }}", "- {{ toJson . }}", "{{- end }}")
    return "\n".join(indent + line for line in lines)
