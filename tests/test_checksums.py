"""Damage that keeps a file's size is detected by the engine that loads the file."""

import json
import shutil

import pytest

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis.model_lookup import READY_MODELS_DIRECTORY
from aspectgraph.export.packaging import load_packed_model, pack_model
from aspectgraph.files import read_json, write_json
from aspectgraph.inference import READY_MODEL_NAMES
from aspectgraph.inference.metadata import verify_model_files
from aspectgraph.models.torch_engine import TorchEngine


@pytest.fixture
def model_copy(model_directory, tmp_path):
    return shutil.copytree(model_directory, tmp_path / "model")


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


def assert_all_files_match_checksums(directory):
    paths = {path.relative_to(directory).as_posix() for path in directory.rglob("*.*")}
    assert read_json(directory / "model.json")["sha256"].keys() == paths
    verify_model_files(directory, *(path.name for path in directory.iterdir()))


def test_trained_model_has_checksum_of_every_file(model_directory):
    assert_all_files_match_checksums(model_directory)


@pytest.mark.parametrize("name", READY_MODEL_NAMES)
def test_ready_model_has_checksum_of_every_file(name):
    assert_all_files_match_checksums(READY_MODELS_DIRECTORY / name)


@pytest.mark.parametrize(
    ("relative_path", "engine_name"),
    [
        ("head.safetensors", "float32"),
        ("encoder/model.safetensors", "float32"),
        ("encoder/tokenizer.json", "float32"),
        ("encoder/config.json", "float32"),
        ("onnx/encoder.onnx", "onnx"),
        ("onnx/head.onnx", "onnx"),
        ("onnx/tokenizer.json", "onnx"),
        ("cues.json", "onnx"),
        ("seen.safetensors", "onnx"),
    ],
)
def test_load_names_file_with_flipped_bit(model_copy, relative_path, engine_name):
    flip_bit(model_copy / relative_path)

    with pytest.raises(UserError, match=f"is damaged: {relative_path} should have the SHA-256"):
        Analyzer.load(model_copy, engine_name)


def test_onnx_engine_does_not_hash_torch_weights(model_copy, analyzer):
    flip_bit(model_copy / "encoder/model.safetensors")

    results = Analyzer.load(model_copy, "onnx").predict(["快递太慢"])

    assert results == analyzer.predict(["快递太慢"])


def test_metadata_checksum_covers_values_but_not_formatting(model_copy):
    path = model_copy / "model.json"
    record = read_json(path)
    path.write_text(json.dumps(record, sort_keys=True))
    verify_model_files(model_copy, "model.json")

    write_json(path, record | {"aspects": record["aspects"][::-1]})

    with pytest.raises(UserError, match=r"is damaged: model\.json should have"):
        Analyzer.load(model_copy)


def test_export_does_not_give_damaged_weights_new_checksums(run_cli, model_copy):
    flip_bit(model_copy / "head.safetensors")

    assert "is damaged" in run_cli("export -m model -o exported", expect_error=True)


def test_packed_model_with_damaged_head_is_rejected(model_directory, tmp_path):
    pack_model(TorchEngine.load(model_directory), tmp_path / "packed")
    assert_all_files_match_checksums(tmp_path / "packed")
    flip_bit(tmp_path / "packed/head.safetensors")

    with pytest.raises(UserError, match=r"is damaged: head\.safetensors"):
        load_packed_model(tmp_path / "packed")
