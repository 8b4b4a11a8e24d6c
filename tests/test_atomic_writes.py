"""Outputs under faults: signals, a full disk and unwritable paths."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from aspectgraph.errors import UserError
from aspectgraph.files import validate_writable, write_atomically, write_json

# Runs a command whose output never finishes, and prints a line once its draft exists.
BLOCKED_COMMAND = """
import sys, time
from pathlib import Path
from aspectgraph import cli
from aspectgraph.files import write_atomically

@cli.command_group.command()
def block():
    with write_atomically(Path("out.csv")) as path:
        path.write_text("half")
        print(flush=True)
        time.sleep(600)

sys.argv = ["aspectgraph", "block"]
cli.main()
"""


@pytest.fixture
def blocked_process(tmp_path):
    command = [sys.executable, "-c", BLOCKED_COMMAND]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_sigterm_leaves_no_draft(blocked_process, tmp_path):
    assert list_names(tmp_path)
    blocked_process.terminate()
    assert blocked_process.wait() == 128 + signal.SIGTERM
    assert list_names(tmp_path) == []


def test_write_removes_a_draft_only_after_its_process_died(blocked_process, tmp_path):
    draft_names = list_names(tmp_path)
    (tmp_path / ".draft-notes").mkdir()  # a user's own directory
    write_json(tmp_path / "a.json", 1)
    assert list_names(tmp_path) == sorted([*draft_names, ".draft-notes", "a.json"])
    blocked_process.kill()
    blocked_process.wait()
    write_json(tmp_path / "a.json", 2)
    assert list_names(tmp_path) == [".draft-notes", "a.json"]


def test_interrupted_replacement_keeps_the_old_directory(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_json(tmp_path / "model/old.json", 1)
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "model") as path:
        path.mkdir()
    assert [list_names(tmp_path), list_names(tmp_path / "model")] == [["model"], ["old.json"]]


def test_any_error_on_a_full_disk_names_the_cause(tmp_path, monkeypatch):
    full_usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full_usage)
    with pytest.raises(OSError, match="the disk is full"), write_atomically(tmp_path / "a.pt"):
        raise RuntimeError("unexpected pos 64 vs 0")
    assert list_names(tmp_path) == []


def test_validate_writable_checks_without_creating_anything(tmp_path):
    (tmp_path / "file").touch()
    validate_writable(tmp_path / "new/directory/out.csv")
    assert list_names(tmp_path) == ["file"]
    with pytest.raises(UserError, match=r"cannot write .*out\.csv: Not a directory"):
        validate_writable(tmp_path / "file/out.csv")
