"""The JSON Schema of watches.yaml, as a file for editors."""

import json
from pathlib import Path

from rolecall.authoring.output import header
from rolecall.config.watches import json_schema


def schema_file(root: Path) -> dict[Path, str]:
    comment = {"$comment": header("schema").removeprefix("# ").strip()}
    return {root / "watches.schema.json": json.dumps(comment | json_schema(), indent=2) + "\n"}
