"""The way to the scenario's API server, for the stand-in and for the checks."""

from __future__ import annotations

import json
import os
from pathlib import Path

from rolecall.testing.api import Api


def connect() -> Api:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    return Api(cluster["server"], user["token"], Path(cluster["certificate-authority"]))
