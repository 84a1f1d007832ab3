"""The object in a request's body, whether it is JSON, YAML or protobuf."""

from __future__ import annotations

import json
from dataclasses import dataclass

import yaml

from rolecall.core.kinds import Json, dig
from rolecall.proxy import protobuf


class _Loader(yaml.SafeLoader):
    """Dates stay text, as they do for the API server."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


@dataclass(frozen=True)
class Body:
    raw: bytes
    thing: Json
    """Of protobuf, only some of the metadata. Empty for a body that holds no object."""

    @classmethod
    def parse(cls, raw: bytes) -> Body:
        """What we cannot read is passed on as it is, for the API server to judge."""
        try:
            if raw.startswith(protobuf.MAGIC):
                return cls(raw, {"metadata": protobuf.read_metadata(raw)})
            try:
                thing = json.loads(raw)
            except ValueError:
                thing = yaml.load(raw, _Loader)
        except (ValueError, yaml.YAMLError, RecursionError):
            thing = None
        return cls(raw, thing if isinstance(thing, dict) else {})

    @property
    def metadata(self) -> Json:
        metadata = self.thing.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    def extended(self, owners: list[Json], annotations: dict[str, str]) -> bytes:
        """With more owners and annotations. What the body already says wins."""
        own_owners = self.metadata.get("ownerReferences") or []
        own_annotations = self.metadata.get("annotations") or {}
        if not isinstance(own_owners, list) or not isinstance(own_annotations, dict):
            return self.raw
        uids = [dig(owner, "uid") for owner in own_owners]
        owners = [owner for owner in owners if owner["uid"] not in uids]
        annotations = {k: v for k, v in annotations.items() if k not in own_annotations}
        if not self.metadata or not (owners or annotations):
            return self.raw
        if self.raw.startswith(protobuf.MAGIC):
            return protobuf.extend_metadata(self.raw, owners, annotations)
        metadata = dict(self.metadata)
        if owners:
            metadata["ownerReferences"] = own_owners + owners
        if annotations:
            metadata["annotations"] = own_annotations | annotations
        return json.dumps(self.thing | {"metadata": metadata}, ensure_ascii=False).encode()
