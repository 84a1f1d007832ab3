"""docs/tutorial.md, command by command, as someone who has only the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import SCRIPTS

REPOSITORY = Path(__file__).parents[2]
UV = SCRIPTS / "uv"


def commands(until):
    """The shell blocks above a heading."""
    text, found, _ = (REPOSITORY / "docs/tutorial.md").read_text().partition(f"\n## {until}\n")
    assert found
    return "".join(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def copy(names, into):
    into.mkdir()
    for name in names:
        if (REPOSITORY / name).is_dir():
            skip = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / name, into / name, ignore=skip)
        else:
            shutil.copy(REPOSITORY / name, into)
    return into


def shell(script, folder, **more):
    """With nothing of this checkout's environment. uv stands in for pip, for its cache."""
    env = {k: v for k, v in os.environ.items() if not re.match("PYTHON|ANSIBLE|VIRTUAL_ENV", k)}
    path = [each for each in env["PATH"].split(os.pathsep) if Path(each) != SCRIPTS]
    env |= {"PATH": os.pathsep.join(path), **more}
    prelude = f"""
        set -ex
        python3() {{ {sys.executable} "$@" --without-pip; }}
        pip() {{ {UV} pip "$@" --quiet --constraint {REPOSITORY}/requirements/dev.txt; }}
    """
    done = subprocess.run(
        ["bash", "-c", prelude + script],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout[-8000:]
    return done.stdout


@pytest.fixture
def source(tmp_path):
    names = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "runtime")
    return copy(names, tmp_path / "source")


def test_from_a_wheel(source, tmp_path):
    shell(f"{UV} build --quiet --wheel --python {sys.executable} --out-dir ..", source)
    shutil.rmtree(source)
    [wheel] = tmp_path.glob("*.whl")
    output = shell(commands(until="Deploy it"), tmp_path, ROLECALL=wheel.as_uri())
    assert "It has as many replicas as the sample asks for" in output
    project = tmp_path / "memcached"
    rules = yaml.safe_load((project / "config/rbac/role.yaml").read_text())["rules"]
    assert any("deployments" in rule["resources"] for rule in rules)
    assert "memoryLimit" in "".join(p.read_text() for p in project.glob("dist/chart/templates/*"))
    assert (project / "bundle/metadata/annotations.yaml").exists()

    ours = copy(("watches.yaml", "roles", "playbooks", "config"), tmp_path / "ours")
    assert "WebApp" in shell(". ../venv/bin/activate; rolecall dev --once", ours)


@pytest.mark.long
def test_from_git(source, tmp_path):
    identity = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    shell(f"git init -q; git add .; git {identity} commit -qm All", source)
    output = shell(commands(until="Package it"), tmp_path, ROLECALL=f"git+{source.as_uri()}")
    assert "It has as many replicas as the sample asks for" in output
