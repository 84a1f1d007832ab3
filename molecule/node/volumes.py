"""Claims, ConfigMaps and empty volumes as folders."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from rolecall.core.kinds import Json
from rolecall.testing.api import Api

FOLDER = "stand-in/folder"
"""The annotation that tells a test where a claim's files are."""


@dataclass(frozen=True)
class Mounts:
    folders: dict[str, Path]

    def rewrite(self, text: str) -> str:
        paths = "|".join(map(re.escape, sorted(self.folders, key=len, reverse=True)))
        whole = rf"(?<![\w/.-])({paths})(?![\w.-])"
        return re.sub(whole, lambda path: str(self.folders[path[1]]), text) if paths else text


class Volumes:
    def __init__(self, api: Api, home: Path) -> None:
        self._api = api
        self._home = home

    def offer_class(self) -> None:
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        storage_class = {
            "metadata": {"name": "folders", "annotations": default},
            "provisioner": "stand-in",
            "allowVolumeExpansion": True,
        }
        self._api.request("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)

    def tend(self, path: str, claim: Json, gone: bool) -> None:
        """Bind a claim, and grant it any size. Nothing holds a folder to that size."""
        spec, folder = claim["spec"], self._folder(claim)
        size = spec["resources"]["requests"]
        if gone:
            shutil.rmtree(folder, ignore_errors=True)
        elif "volumeName" not in spec:
            volume = {"volumeName": f"pvc-{claim['metadata']['uid']}"}
            note = {"annotations": {FOLDER: str(folder)}}
            self._api.request("PATCH", path, {"metadata": note, "spec": volume})
        elif claim["status"].get("capacity") != size:
            status = {"phase": "Bound", "accessModes": spec["accessModes"], "capacity": size}
            self._api.request("PATCH", f"{path}/status", {"status": status})

    def mount(self, pod: Json, container: Json) -> Mounts:
        """Raises AssertionError while something that the pod needs is missing."""
        base = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        mounts, files = Mounts({}), {}
        for mount in container.get("volumeMounts", []):
            volume = volumes[mount["name"]]
            folder = self._home / pod["metadata"]["uid"][:13] / mount["name"]
            if claim := volume.get("persistentVolumeClaim"):
                path = f"{base}/persistentvolumeclaims/{claim['claimName']}"
                folder = self._folder(self._api.call("GET", path))
            elif source := volume.get("configMap"):
                data = self._api.call("GET", f"{base}/configmaps/{source['name']}")["data"]
                files |= {folder / name: text for name, text in data.items()}
            folder.mkdir(parents=True, exist_ok=True)
            mounts.folders[mount["mountPath"]] = folder
        for file, text in files.items():
            file.write_text(mounts.rewrite(text))
        return mounts

    def _folder(self, claim: Json) -> Path:
        return self._home / "claims" / str(claim["metadata"]["uid"])
