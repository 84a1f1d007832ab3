"""A scaffolded project as the current folder, and the commands run on it in this process."""

import json
import os
import secrets
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from rolecall.cli.main import main
from rolecall.testing import program


class Folder:
    def __init__(self, root):
        self.root = root
        # Tests share an API server, so each has names of its own.
        self.name = f"op-{secrets.token_hex(4)}"
        self.domain = f"{self.name}.example.com"
        self.group = f"cache.{self.domain}"
        self.crd = f"config/crd/bases/{self.group}_memcacheds.yaml"

    def run(self, line, code=0):
        args = line.split() if isinstance(line, str) else line
        result = CliRunner().invoke(main, args, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def refuses(self, line):
        """The message of a command that fails and changes nothing."""
        before = self.snapshot()
        output = self.run(line, code=1)
        assert self.snapshot() == before
        return output

    def init(self, more=""):
        return self.run(f"init --domain {self.domain} --project-name {self.name} {more}")

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else yaml.safe_dump(content)
        file.write_text(text)

    def append(self, path, text):
        self.write(path, self.text(path) + text)

    def replace(self, path, old, new):
        assert old in self.text(path)
        self.write(path, self.text(path).replace(old, new))

    def text(self, path):
        return (self.root / path).read_text()

    def load(self, path):
        return yaml.safe_load(self.text(path))

    def findings(self):
        result = CliRunner().invoke(main, ["validate", "-o", "json"], catch_exceptions=False)
        report = json.loads(result.output)
        errors = [each for each in report["findings"] if each["level"] == "error"]
        assert (result.exit_code, report["valid"]) == ((1, False) if errors else (0, True))
        return report["findings"]


@pytest.fixture
def empty(tmp_path, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Folder(root)


@pytest.fixture
def project(empty):
    empty.init()
    empty.run("create api --group cache --version v1 --kind Memcached")
    return empty


@pytest.fixture
def programs(monkeypatch, tmp_path):
    """Puts the real kubectl, kustomize and helm on the PATH."""
    folders = [str(program(name).parent) for name in ("kubectl", "kustomize", "helm")]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    for name in ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"):
        monkeypatch.setenv(name, str(tmp_path / "homes" / name))


@pytest.fixture
def sh(api, programs, monkeypatch):
    """Runs a command as the cluster's administrator, and gives all that it printed."""
    monkeypatch.setenv("KUBECONFIG", str(api.kubeconfig))

    def run(line, ok=True, stdin=None, cwd=Path()):
        text = None if stdin is None else json.dumps(stdin)
        done = subprocess.run(line, shell=True, input=text, cwd=cwd, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
