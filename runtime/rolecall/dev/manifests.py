"""The objects that a project keeps in files: its CRDs and its samples."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rolecall.config.yaml_file import Problem, Problems, read_yaml
from rolecall.core.kinds import Json, Kind, dig
from rolecall.testing import program

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_REQUIRED = (("apiVersion",), ("kind",), ("metadata", "name"))
_DEEPEST = 16


@dataclass(frozen=True)
class Manifest:
    data: Json
    file: Path = field(compare=False)
    line: int = field(compare=False)

    @property
    def kind(self) -> Kind:
        return Kind.of(self.data)

    def problem(self, message: str) -> Problems:
        return Problems([Problem(self.file, self.line, "", message)])


def crds_in(project: Path) -> list[Manifest]:
    folder = project / "config/crd"
    places = [folder] if _kustomization(folder) else [folder, folder / "bases"]
    found = [each for place in places if place.is_dir() for each in read_manifests(place)]
    return [each for each in found if each.kind.kind == "CustomResourceDefinition"]


def samples_in(project: Path) -> list[Manifest]:
    folder = project / "config/samples"
    return read_manifests(folder) if folder.is_dir() else []


def read_manifests(path: Path, depth: int = 0) -> list[Manifest]:
    """A file's objects. For a folder, those of its kustomization, or else of all its files."""
    if not path.is_dir():
        return _in_file(path)
    if file := _kustomization(path):
        return _kustomized(file, depth)
    files = (p for p in sorted(path.iterdir()) if p.suffix in (".yaml", ".yml", ".json"))
    return [each for file in files if not file.name.startswith(".") for each in _in_file(file)]


def _in_file(file: Path) -> list[Manifest]:
    found, problems = [], []
    for document in read_yaml(file):
        listed = dig(document.data, "kind") == "List" and dig(document.data, "items")
        things: list[tuple[tuple[str | int, ...], Json]] = [((), document.data)]
        if isinstance(listed, list):
            things = [(("items", index), item) for index, item in enumerate(listed)]
        for at, data in things:
            problems += [
                document.problem((*at, *path), "is required, as text")
                for path in _REQUIRED
                if not (isinstance(value := dig(data, *path), str) and value)
            ]
            if not isinstance(dig(data, "metadata", "namespace") or "", str):
                problems.append(document.problem((*at, "metadata", "namespace"), "must be text"))
            found.append(Manifest(data, file, document.line(*at)))
    if problems:
        raise Problems(problems)
    return found


def _kustomization(folder: Path) -> Path | None:
    return next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)


def _kustomized(file: Path, depth: int) -> list[Manifest]:
    """A plain list of files is read here, so that errors can name their lines."""
    found = []
    for document in read_yaml(file):
        if not isinstance(document.data, dict):
            raise Problems([document.problem((), "must be a mapping")])
        resources = document.data.get("resources") or []
        if not isinstance(resources, list) or depth > _DEEPEST:
            message = "must be a list of files and folders that does not lead back here"
            raise Problems([document.problem(("resources",), message)])
        used = {key for key, value in document.data.items() if value}
        if used - {"apiVersion", "kind", "resources"} or any("://" in str(r) for r in resources):
            return _built(file)
        for resource in resources:
            found += read_manifests(file.parent / str(resource), depth + 1)
    return found


def _built(file: Path) -> list[Manifest]:
    build = [str(program("kustomize")), "build", str(file.parent)]
    done = subprocess.run(build, capture_output=True, text=True)
    if done.returncode != 0:
        raise Problems([Problem(file, 0, "", done.stderr.strip().removeprefix("Error: "))])
    return [Manifest(data, file, 0) for data in yaml.safe_load_all(done.stdout) if data]
