"""Loading a pretrained encoder: invalid files, the cache, and a mock hub on the loopback."""

import hashlib
import json
import shutil
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from huggingface_hub import HfApi
from huggingface_hub import constants as hub_constants
from safetensors.torch import load_file, save_file
from transformers import BertTokenizer

from aspectgraph.errors import UserError
from aspectgraph.files import read_json, write_json
from aspectgraph.models.pretrained import load_pretrained

ENCODER_NAME = "example/tiny"
COMMIT = "a" * 40


@pytest.fixture
def encoder_copy(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "encoder")


@pytest.fixture
def hub(tiny_encoder, tmp_path, monkeypatch):
    """A hub that serves the tiny encoder unless `is_blocked`, and records `requested_paths`."""
    model_info = {"id": ENCODER_NAME, "sha": COMMIT}
    file_list = [
        {"type": "file", "path": path.name, "size": path.stat().st_size, "oid": path.name}
        for path in tiny_encoder.iterdir()
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requested_paths.append(self.path)
            url_path = self.path.partition("?")[0]
            path = tiny_encoder / url_path.rpartition("/")[2]
            content = b""
            if server.is_blocked:
                self.send_response(HTTPStatus.FORBIDDEN)
            elif url_path.startswith("/api/") and path.name in (COMMIT, "main", "tiny"):
                content = json.dumps(file_list if "/tree/" in url_path else model_info).encode()
                self.send_response(HTTPStatus.OK)
            elif path.is_file():
                content = path.read_bytes()
                self.send_response(HTTPStatus.OK)
                self.send_header("ETag", hashlib.sha256(content).hexdigest())
            else:
                self.send_response(HTTPStatus.NOT_FOUND)
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.is_blocked, server.requested_paths = False, []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    # These constants hold the values that HF_ENDPOINT and HF_HUB_CACHE had on import.
    endpoint = f"http://127.0.0.1:{server.server_port}"
    url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(hub_constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("transformers.utils.hub._hf_api", HfApi(endpoint))
    yield server
    server.shutdown()
    server.server_close()


def assert_load_fails(source, message):
    with pytest.raises(UserError, match=f"cannot load the encoder {source}: .*{message}"):
        load_pretrained(str(source), depth_fraction=1)


@pytest.mark.parametrize("pattern", ["tokenizer*", "tokenizer.json"])
def test_encoder_without_tokenizer_files_is_rejected(encoder_copy, pattern):
    for path in encoder_copy.glob(pattern):
        path.unlink()

    assert_load_fails(encoder_copy, r"no vocabulary; expected .*tokenizer\.json")


def test_tokenizer_with_more_tokens_than_embeddings_is_rejected(encoder_copy):
    vocabulary = BertTokenizer.from_pretrained(encoder_copy).get_vocab()
    BertTokenizer(vocabulary | {"extra": len(vocabulary)}).save_pretrained(encoder_copy)

    assert_load_fails(encoder_copy, "embeddings for only")


@pytest.mark.parametrize("renamed_prefix", ["embeddings", "encoder.layer.1"])
def test_weights_with_other_names_are_rejected(encoder_copy, renamed_prefix):
    path = encoder_copy / "model.safetensors"
    weights = {
        key.replace(renamed_prefix, "other"): value for key, value in load_file(path).items()
    }
    save_file(weights, path, {"format": "pt"})

    assert_load_fails(encoder_copy, f"weights lack .* such as {renamed_prefix}")


def test_weights_with_other_shapes_are_rejected(encoder_copy):
    config_path = encoder_copy / "config.json"
    write_json(config_path, read_json(config_path) | {"intermediate_size": 64})

    assert_load_fails(encoder_copy, r"intermediate\.dense\.bias the shape \[64\], but .* \[32\]")


@pytest.mark.parametrize("kept_fraction", [0, 0.2, 0.9])
@pytest.mark.parametrize("file_name", ["model.safetensors", "pytorch_model.bin"])
def test_truncated_weights_are_rejected(encoder_copy, file_name, kept_fraction):
    path = encoder_copy / file_name
    if not path.exists():
        torch.save(load_file(encoder_copy / "model.safetensors"), path)
        (encoder_copy / "model.safetensors").unlink()
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_fraction * len(content))])

    assert_load_fails(encoder_copy, "weight file is truncated or damaged")


@pytest.mark.usefixtures("hub")
def test_missing_directory_is_not_reported_as_blocked_hub(tmp_path):
    with pytest.raises(UserError, match="must be a directory or the name of a model"):
        load_pretrained(str(tmp_path / "missing"), depth_fraction=1)


def test_cached_encoder_loads_without_any_request(hub):
    downloaded = load_pretrained(ENCODER_NAME, depth_fraction=1)
    assert hub.requested_paths
    hub.is_blocked, hub.requested_paths = True, []

    cached = load_pretrained(ENCODER_NAME, depth_fraction=1)

    assert not hub.requested_paths
    assert cached.tokenizer.get_vocab() == downloaded.tokenizer.get_vocab()
    torch.testing.assert_close(cached.transformer.state_dict(), downloaded.transformer.state_dict())


@pytest.mark.parametrize("file_name", ["model.safetensors", "tokenizer.json"])
def test_partial_download_is_completed(hub, tmp_path, file_name):
    load_pretrained(ENCODER_NAME, depth_fraction=1)
    (cached_path,) = tmp_path.glob(f"cache/*/snapshots/{COMMIT}/{file_name}")
    cached_path.unlink()

    load_pretrained(ENCODER_NAME, depth_fraction=1)

    assert cached_path.exists()


def test_failed_download_names_remedies(hub, tiny_encoder, tmp_path, monkeypatch):
    hub.is_blocked = True
    assert_load_fails(ENCODER_NAME, f"HF_ENDPOINT .*HF_HUB_DISABLE_XET=1.* ./{ENCODER_NAME}")

    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_encoder, ENCODER_NAME)

    assert load_pretrained(ENCODER_NAME, depth_fraction=1).tokenizer.tokenize("甜") == ["甜"]
