"""Fetch a data source, which is either a catalogue name or a local path."""

import csv
import hashlib
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pooch

from aspectgraph.data import catalogue
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.general import (
    SourceText,
    read_source_texts,
    unescape_whitespace,
    write_general_corpus,
)
from aspectgraph.data.splits import find_split_files
from aspectgraph.data.subset import reduce_to_subset
from aspectgraph.errors import UserError
from aspectgraph.files import get_cache_directory, write_atomically
from aspectgraph.schema import Corpus
from aspectgraph.settings import DataSettings

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16


def read_source(settings: DataSettings, known_categories: Sequence[str] = ()) -> Corpus:
    """Load the corpus that `settings.source` names. `load_corpus` describes `known_categories`."""
    if local_path := _resolve_local_path(settings.source):
        return load_corpus(local_path, settings, known_categories)
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_directory = Path(temporary_directory, settings.source)
        fetch_source(settings.source, source_directory)
        return load_corpus(source_directory, settings, known_categories)


def fetch_source(source: str, directory: Path) -> Path | None:
    """Replace `directory` with a copy of `source`'s files, downloading them if necessary.

    Returns:
        The path of a local source, or None if `source` is a catalogue name.
    """
    local_path = _resolve_local_path(source)
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        if local_path:
            _copy_split_files(local_path, temporary_directory)
        elif source == catalogue.SAMPLE_NAME:
            logger.warning(
                "the citrus sample is model-written and model-labelled: never quote its scores"
            )
            _copy_split_files(catalogue.get_sample_path(), temporary_directory)
        elif source == catalogue.GENERAL_NAME:
            write_general_corpus(fetch_general_texts(), temporary_directory)
        elif source == catalogue.SUBSET_NAME:
            _download_dataset(catalogue.SUBSET_PARENT_NAME, temporary_directory)
            reduce_to_subset(temporary_directory)
        elif source == catalogue.ASAP_NAME:
            _download_dataset(source, temporary_directory)
            for path in list(temporary_directory.iterdir()):
                _unescape_line_breaks(path)
        else:
            _download_dataset(source, temporary_directory)
    return local_path


def fetch_general_texts() -> dict[str, SourceText]:
    """Download the public reviews, of which the `general` corpus labels a sample."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        _download_files(catalogue.GENERAL_NAME, catalogue.GENERAL_TEXT_FILES, directory)
        return read_source_texts(
            directory / file_name for file_name in catalogue.GENERAL_TEXT_FILES
        )


def _resolve_local_path(source: str) -> Path | None:
    """Return `source` as an existing path, or None if it is a catalogue name."""
    if source in catalogue.CATALOGUE_NAMES:
        return None
    path = Path(source).expanduser()
    if not path.exists():
        names = ", ".join(catalogue.CATALOGUE_NAMES)
        raise UserError(
            f"the data source must be a file, a directory or a catalogue name ({names}), "
            f"got {source!r}"
        )
    return path


def _copy_split_files(source_path: Path, directory: Path) -> None:
    for path in find_split_files(source_path):
        shutil.copyfile(path, directory / path.name)


def _unescape_line_breaks(csv_path: Path) -> None:
    """Rewrite one of ASAP's files with line breaks instead of backslash sequences."""
    with (
        write_atomically(csv_path) as temporary_path,
        csv_path.open(encoding="utf-8", newline="") as input_file,
        temporary_path.open("w", encoding="utf-8", newline="") as output_file,
    ):
        rows = (map(unescape_whitespace, row) for row in csv.reader(input_file))
        csv.writer(output_file).writerows(rows)


def _download_dataset(dataset_name: str, directory: Path) -> None:
    _download_files(dataset_name, catalogue.DOWNLOADS[dataset_name], directory)


def _download_files(
    dataset_name: str, remote_files: dict[str, catalogue.RemoteFile], directory: Path
) -> None:
    for file_name, remote_file in remote_files.items():
        cached_path = _download_to_cache(dataset_name, remote_file)
        if remote_file.archive_member is None:
            shutil.copyfile(cached_path, directory / file_name)
        else:
            _extract_member(cached_path, remote_file.archive_member, directory / file_name)


def _download_to_cache(dataset_name: str, remote_file: catalogue.RemoteFile) -> Path:
    """Return the cached file's path. Download it first if it is missing or has a wrong checksum."""
    cached_path = get_cache_directory() / dataset_name / PurePosixPath(remote_file.url_path).name
    if cached_path.exists() and _compute_blob_id(cached_path) == remote_file.blob_id:
        return cached_path

    url_path = quote(remote_file.url_path)
    base_url = catalogue.get_base_url()
    # A mirror's URL may contain a password, so errors do not show it.
    origin = base_url if base_url == catalogue.BASE_URL else "the mirror"
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=_CHUNK_BYTES)
    with write_atomically(cached_path) as temporary_path:
        try:
            downloader(f"{base_url}/{url_path}", str(temporary_path), pooch=None)
        except OSError as error:
            cache_status = "has a wrong checksum, and " if cached_path.exists() else ""
            raise UserError(
                f"{cached_path.name} {cache_status}cannot be downloaded from {origin} "
                f"({type(error).__name__}). Fetch {catalogue.BASE_URL}/{url_path} and save it as "
                f"{cached_path}, or set {catalogue.MIRROR_VARIABLE} to the URL of a mirror of "
                f"{catalogue.BASE_URL}"
            ) from None
        actual_blob_id = _compute_blob_id(temporary_path)
        if actual_blob_id != remote_file.blob_id:
            raise UserError(
                f"{cached_path.name} from {origin} must have the checksum {remote_file.blob_id}, "
                f"got {actual_blob_id}; the download was discarded"
            )
    return cached_path


def _compute_blob_id(path: Path) -> str:
    """Return the checksum that `git hash-object` prints for the file."""
    digest = hashlib.sha1(f"blob {path.stat().st_size}\0".encode())
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _extract_member(archive_path: Path, member_name: str, output_path: Path) -> None:
    """Copy the first file named `member_name`, in any directory of the zip archive."""
    with zipfile.ZipFile(archive_path) as archive:
        members = [name for name in archive.namelist() if PurePosixPath(name).name == member_name]
        if not members:
            raise UserError(f"the archive {archive_path} does not contain {member_name}")
        with archive.open(members[0]) as member_file, output_path.open("wb") as output_file:
            shutil.copyfileobj(member_file, output_file)
