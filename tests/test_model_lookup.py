"""Resolving a model argument to a directory, with stand-ins for the ready models."""

import json
import shutil
from pathlib import Path

import pytest

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis import model_lookup
from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.export import packaging
from aspectgraph.inference.metadata import ADAPTERS_FILE, METADATA_FILE


@pytest.fixture(autouse=True)
def ready_models_directory(tmp_path, monkeypatch):
    """A directory with an empty `general` and a packed `general-large`."""
    directory = tmp_path / "ready_models"
    (directory / "general").mkdir(parents=True)
    (directory / "general-large").mkdir()
    (directory / "general-large" / ADAPTERS_FILE).write_text("version 1")
    monkeypatch.setattr(model_lookup, "READY_MODELS_DIRECTORY", directory)
    monkeypatch.setenv("ASPECTGRAPH_DOWNLOADS", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return directory


@pytest.fixture
def unpacked_directories(monkeypatch):
    """The `output_directory` of every call to `unpack_model`, which is replaced by a stub."""
    directories = []

    def unpack_model(_packed_directory, output_directory):
        directories.append(output_directory)
        output_directory.mkdir(parents=True)
        (output_directory / METADATA_FILE).touch()

    monkeypatch.setattr(packaging, "unpack_model", unpack_model)
    return directories


@pytest.mark.parametrize("model", [None, "general"])
def test_default_model_is_read_from_package(ready_models_directory, model):
    assert resolve_model_directory(model) == ready_models_directory / "general"
    assert not Path("cache").exists()


@pytest.mark.parametrize("name", ["general", "general-large", "mine"])
def test_existing_directory_takes_precedence_over_ready_model(ready_models_directory, name):
    Path(name).mkdir()

    assert resolve_model_directory(name) == Path(name)
    assert resolve_model_directory(None) == ready_models_directory / "general"


def test_unknown_name_raises_error_that_lists_ready_models():
    with pytest.raises(UserError, match=r"generic is not .* \(general, general-large\)"):
        Analyzer.load("generic")


def test_packed_model_is_unpacked_into_cache_once(unpacked_directories, tmp_path, caplog):
    first_directory = resolve_model_directory("general-large")
    second_directory = resolve_model_directory("general-large")

    assert unpacked_directories == [first_directory] == [second_directory]
    assert first_directory.is_relative_to(tmp_path / "cache")
    assert caplog.text.count("first use of general-large") == 1


def test_changed_packed_model_is_unpacked_again(ready_models_directory, unpacked_directories):
    old_directory = resolve_model_directory("general-large")
    (ready_models_directory / "general-large" / ADAPTERS_FILE).write_text("version 2")

    new_directory = resolve_model_directory("general-large")

    assert new_directory != old_directory
    assert unpacked_directories == [old_directory, new_directory]


def test_api_and_commands_use_default_model(
    run_cli, ready_models_directory, model_directory, analyzer, monkeypatch
):
    shutil.copytree(model_directory, ready_models_directory / "general", dirs_exist_ok=True)
    Path("in.csv").write_text("text,物流\n快递太慢,-1\n")
    served_analyzers = []
    monkeypatch.setattr(
        "aspectgraph.server.app.run_server", lambda served, *_: served_analyzers.append(served)
    )

    assert Analyzer.load().predict(["快递太慢"]) == analyzer.predict(["快递太慢"])
    assert run_cli("predict --text 快递太慢") == run_cli("predict --text 快递太慢 -m MODEL")
    assert json.loads(run_cli("evaluate in.csv"))["polarity"]["accuracy"] == 100
    run_cli("report in.csv -o out.html")
    assert "快递太慢" in Path("out.html").read_text()
    run_cli("serve")
    assert [served.aspects for served in served_analyzers] == [analyzer.aspects]
