"""Downloading catalogue datasets, against a local HTTP server."""

import re
import subprocess
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from aspectgraph.data import catalogue, subset
from aspectgraph.data.download import fetch_source, read_source
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.settings import DataSettings

ESCAPED_CSV = r"""id,review,star,Food#Taste
1,汤太咸\\n\\n面很硬,2.0,-1
2,"甜,脆\\r好吃\\(^o^)/",5.0,1
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback mirror with a mock `asap` dataset of one zip archive and one CSV file."""
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    (served_directory / "dev.csv").write_text(ESCAPED_CSV)
    with zipfile.ZipFile(served_directory / "all.zip", "w") as archive:
        archive.writestr("__MACOSX/inner/._big.csv", "junk")
        archive.writestr("inner/big.csv", "train\n")
    remote_files = {
        "train.csv": build_remote_file(served_directory / "all.zip", archive_member="big.csv"),
        "dev.csv": build_remote_file(served_directory / "dev.csv"),
    }

    handler = partial(SimpleHTTPRequestHandler, directory=served_directory)
    http_server = HTTPServer(("127.0.0.1", 0), handler)
    serve = partial(http_server.serve_forever, poll_interval=0.01)
    threading.Thread(target=serve, daemon=True).start()
    monkeypatch.setitem(catalogue.DOWNLOADS, "asap", remote_files)
    monkeypatch.setenv("ASPECTGRAPH_MIRROR", f"http://127.0.0.1:{http_server.server_port}/")
    monkeypatch.setenv("ASPECTGRAPH_DOWNLOADS", str(tmp_path / "cache"))
    yield http_server
    stop_server(http_server)


def build_remote_file(path, archive_member=None):
    blob_id = subprocess.check_output(["git", "hash-object", path], text=True).strip()
    return catalogue.RemoteFile(url_path=path.name, blob_id=blob_id, archive_member=archive_member)


def stop_server(http_server):
    http_server.shutdown()
    http_server.server_close()


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_fetch_source_shows_progress_and_reuses_cache(server, tmp_path, capsys):
    fetch_source("asap", tmp_path / "first")
    assert "100%" in capsys.readouterr().err
    stop_server(server)
    fetch_source("asap", tmp_path / "second")
    assert read_directory(tmp_path / "second") == read_directory(tmp_path / "first")
    assert read_directory(tmp_path / "second")["train.csv"] == "train\n"


def test_fetch_source_unescapes_line_breaks_of_asap(server, tmp_path):
    fetch_source("asap", tmp_path / "raw")

    texts = [row.text for row in open_table(tmp_path / "raw/dev.csv").iter_rows()]
    assert texts == ["汤太咸\n\n面很硬", "甜,脆\n好吃\\\\(^o^)/"]
    assert (tmp_path / "cache/asap/dev.csv").read_text() == ESCAPED_CSV


def test_failed_download_names_mirror_variable_but_not_its_value(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ASPECTGRAPH_MIRROR", f"http://user:secret@127.0.0.1:{server.server_port}/x")

    with pytest.raises(UserError, match=r"from the mirror .* set ASPECTGRAPH_MIRROR") as error_info:
        fetch_source("asap", tmp_path / "raw")

    assert "secret" not in str(error_info.value)


def test_fetch_source_discards_file_with_wrong_checksum(server, tmp_path):
    (tmp_path / "served/dev.csv").write_text("tampered")
    with pytest.raises(UserError, match="checksum"):
        fetch_source("asap", tmp_path / "raw")
    assert not (tmp_path / "raw").exists()
    assert [path.name for path in (tmp_path / "cache/asap").iterdir()] == ["all.zip"]


def test_fetch_source_explains_manual_download_if_host_is_unreachable(server, tmp_path):
    stop_server(server)
    for file_name in ("all.zip", "dev.csv"):
        cached_path = tmp_path / "cache/asap" / file_name
        expected_message = f"Fetch {catalogue.BASE_URL}/{file_name} and save it as {cached_path}"
        with pytest.raises(UserError, match=re.escape(expected_message)):
            fetch_source("asap", tmp_path / "raw")
        cached_path.write_bytes((tmp_path / "served" / file_name).read_bytes())
    fetch_source("asap", tmp_path / "raw")
    assert read_directory(tmp_path / "raw")["train.csv"] == "train\n"


def test_fetch_source_lists_catalogue_names_for_unknown_source(tmp_path):
    with pytest.raises(UserError, match="citrus, general, aic2018, asap"):
        fetch_source("citris", tmp_path / "raw")


def test_read_source_selects_subset_from_full_dataset(server, tmp_path, monkeypatch, caplog):
    served_path = tmp_path / "served/it's & all.csv"
    served_path.write_text(
        'id,content,dish_taste\n1,"""很 甜！""",1\n2,"""太酸""",-1\n3,"""别的""",0\n'
    )
    remote_files = {"train.csv": build_remote_file(served_path)}
    monkeypatch.setitem(catalogue.DOWNLOADS, "aic2018", remote_files)
    split_by_text = {"很甜": "train", "太酸。": "test", "没有": "dev"}
    index_lines = [
        f"{subset.hash_han_characters(text)} {split}\n" for text, split in split_by_text.items()
    ]
    index_path = tmp_path / "index.txt"
    index_path.write_text("".join(index_lines))
    monkeypatch.setattr(subset, "SUBSET_INDEX_PATH", index_path)

    corpus = read_source(DataSettings(source="aic2018-subset"))

    actual_split_by_text = {review.text: review.split for review in corpus.reviews}
    assert actual_split_by_text == {"很 甜！": "train", "太酸": "test"}
    assert "lacks 1 of the subset's 3" in caplog.text


def test_subset_index_contains_only_hashes_and_splits():
    index_lines = subset.SUBSET_INDEX_PATH.read_text().splitlines()
    split_by_hash = dict(line.split() for line in index_lines)
    assert Counter(split_by_hash.values()) == {"train": 3257, "dev": 372, "test": 701}
    assert all(re.fullmatch("[0-9a-f]{12}", text_hash) for text_hash in split_by_hash)
