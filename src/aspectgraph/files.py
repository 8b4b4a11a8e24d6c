"""Atomic writes, JSON and Parquet I/O, and hashing for the project's own files."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
from platformdirs import user_cache_path

from aspectgraph.errors import UserError

_DRAFT_PREFIX = ".draft-"
_LOCK_SUFFIX = ".lock"
_REPLACED_DIRECTORY = ".replaced"
_MIN_FREE_BYTES = 1 << 20
_PARQUET_BATCH_ROWS = 2000


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. The file or directory created there replaces `path` on success.

    Drafts that killed processes left beside `path` are removed first.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(path.parent)
    draft_directory = path.with_name(f"{_DRAFT_PREFIX}{secrets.token_hex(8)}")
    with _lock_draft(draft_directory):
        temporary_path = draft_directory / path.name
        draft_directory.mkdir()
        try:
            yield temporary_path
        except Exception as error:
            # Each library reports a full disk with an exception type of its own.
            if shutil.disk_usage(draft_directory).free < _MIN_FREE_BYTES:
                raise OSError(f"cannot write {path}: the disk is full") from error
            raise
        if temporary_path.is_dir() and path.is_dir():
            (draft_directory / _REPLACED_DIRECTORY).mkdir()
            path.rename(draft_directory / _REPLACED_DIRECTORY / path.name)
        temporary_path.replace(path)


def validate_writable(path: Path) -> None:
    """Raise a UserError unless `write_atomically(path)` can succeed, before any slow work."""
    nearest_directory = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=nearest_directory).close()
        if path.is_file():
            path.open("r+b").close()  # on Windows, this fails while Excel has the file open
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def remove_abandoned_drafts(directory: Path) -> None:
    """Remove the drafts in `directory` whose lock no process holds."""
    for lock_path in directory.glob(f"{_DRAFT_PREFIX}*{_LOCK_SUFFIX}"):
        draft_directory = lock_path.with_suffix("")
        # A writer creates its draft after taking the lock, so an existing draft is not starting.
        if draft_directory.is_dir():
            with suppress(OSError), _lock_draft(draft_directory):  # OSError includes a held lock
                pass


@contextmanager
def _lock_draft(draft_directory: Path) -> Iterator[None]:
    """Hold the draft's lock, which the system releases if the process dies; then remove both."""
    from filelock import FileLock

    lock_path = draft_directory.with_suffix(_LOCK_SUFFIX)
    lock = FileLock(lock_path, blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        # After an interruption between the two renames, this is the output's only copy.
        for replaced_path in draft_directory.glob(f"{_REPLACED_DIRECTORY}/*"):
            if not (output_path := draft_directory.with_name(replaced_path.name)).exists():
                replaced_path.rename(output_path)
        shutil.rmtree(draft_directory, ignore_errors=True)
        lock.release()
        lock_path.unlink(missing_ok=True)


def get_work_directory(output_path: Path) -> Path:
    """Return the hidden directory beside `output_path` that holds its caches and checkpoints."""
    resolved_path = output_path.resolve()
    return resolved_path.with_name(f".{resolved_path.name}.unfinished")


def get_cache_directory() -> Path:
    """Return the user's directory for downloaded data and unpacked models."""
    return (
        Path(os.environ.get("ASPECTGRAPH_DOWNLOADS") or user_cache_path("aspectgraph"))
        .expanduser()
        .absolute()
    )


def write_json(path: Path, value: Any) -> None:
    content = json.dumps(value, ensure_ascii=False, indent=2) + "\n"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(content, encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_parquet(path: Path, schema: pa.Schema, rows: Iterable[dict[str, Any]]) -> None:
    import pyarrow.parquet as pq  # here, since it slows down every command's start

    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, schema) as writer,
    ):
        for batch in batched(rows, _PARQUET_BATCH_ROWS):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def read_parquet_columns(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    return pq.read_schema(path).names


def read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
            yield from batch.to_pylist()


def hash_directory(directory: Path, pattern: str = "*") -> str:
    """Return the SHA-256 of the relative paths and contents of the files that match `pattern`.

    Raises:
        FileNotFoundError: No file matches, which would otherwise hash as a constant.
    """
    paths = sorted(path for path in directory.rglob(pattern) if path.is_file())
    if not paths:
        raise FileNotFoundError(f"no file in {directory} matches {pattern!r}")
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.relative_to(directory).as_posix().encode())
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
