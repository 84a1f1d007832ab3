import os
from pathlib import Path

calls = []


def meddle(_):
    """Says what the process is like, and then changes it."""
    calls.append(1)
    seen = [len(calls), os.environ.get("MEDDLED", "no"), Path.cwd() == Path("/")]
    os.environ["MEDDLED"] = "yes"
    os.chdir("/")
    return seen


class FilterModule:
    def filters(self):
        return {"meddle": meddle}
