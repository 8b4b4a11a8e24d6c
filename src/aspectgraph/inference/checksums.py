"""SHA-256 checksums of a model directory, which detect damage that leaves file sizes unchanged."""

import hashlib
import json
from collections.abc import Collection
from copy import deepcopy
from pathlib import Path, PurePosixPath
from typing import Any

METADATA_FILE = "model.json"
_CHECKSUMS_KEY = "sha256"

type MetadataRecord = dict[str, Any]  # the content of METADATA_FILE


def add_checksums(record: MetadataRecord, model_directory: Path) -> MetadataRecord:
    """Return `record` with the checksums of itself and of all files in `model_directory`."""
    checksum_by_path = {
        path.relative_to(model_directory).as_posix(): _hash_file(path)
        for path in sorted(model_directory.rglob("*"))
        if path.is_file() and path.name != METADATA_FILE
    }
    return record | {_CHECKSUMS_KEY: checksum_by_path | {METADATA_FILE: _hash_record(record)}}


def verify_checksums(record: MetadataRecord, model_directory: Path, names: Collection[str]) -> None:
    """Raise a ValueError if a file differs from its checksum. Format 1 has none to verify.

    Args:
        record: The model's metadata.
        model_directory: The directory that contains the files.
        names: The files and subdirectories of `model_directory` to verify.
    """
    for relative_path, expected in record.get(_CHECKSUMS_KEY, {}).items():
        if PurePosixPath(relative_path).parts[0] not in names:
            continue
        if relative_path == METADATA_FILE:
            actual = _hash_record(record)
        else:
            actual = _hash_file(model_directory / relative_path)
        if actual != expected:
            raise ValueError(
                f"{relative_path} should have the SHA-256 {expected:.12}…, got {actual:.12}…"
            )


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_record(record: MetadataRecord) -> str:
    """Hash the values of `record`, so that its whitespace and key order do not matter."""
    hashed_values = deepcopy(record)
    hashed_values.pop(_CHECKSUMS_KEY, None)
    # These locations may be edited after a move. The files there have digests of their own.
    del hashed_values["settings"]["pos"], hashed_values["settings"]["encoder"]["name"]
    return hashlib.sha256(json.dumps(hashed_values, sort_keys=True).encode()).hexdigest()
