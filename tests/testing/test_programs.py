"""Fetching programs from conda-forge."""

import subprocess
import sys

import pytest

from rolecall.core.errors import UserError
from rolecall.testing import program


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)


def test_processes_that_ask_at_once_fetch_once():
    script = "from rolecall.testing import program; print(program('kustomize'))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    askers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    answers = [asker.communicate() for asker in askers]
    assert {out.strip() for out, _ in answers} == {str(program("kustomize"))}
    assert sum("Fetching" in err for _, err in answers) == 1
    assert subprocess.run([program("kustomize"), "version"], capture_output=True).returncode == 0
    with pytest.raises(UserError, match="has no program called other"):
        program("other", "kustomize=5.7.1")


def test_a_failed_fetch_says_how_to_work_offline_and_is_not_remembered():
    for _ in range(2):
        with pytest.raises(UserError, match=r"(?s)cannot fetch etcd=0\.0\.1.*KUBEBUILDER_ASSETS"):
            program("etcd", "etcd=0.0.1")


def test_the_users_own_programs_come_first(tmp_path, monkeypatch):
    (tmp_path / "kubectl").touch(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert program("kubectl") == tmp_path / "kubectl"
    assert not (tmp_path / "cache").exists()


def test_an_unknown_program_needs_its_package():
    with pytest.raises(UserError, match="mysqld: name the conda-forge package"):
        program("mysqld")
