"""Read CSV, text, JSON and Parquet files as rows of strings.

No types are inferred, so `007` keeps its zeros and `NA` is not a missing value.
"""

import csv
import json
import math
import os
import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import chardet

from aspectgraph.errors import UserError
from aspectgraph.files import read_parquet, read_parquet_columns

type JsonRecord = dict[str, Any]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
GENERATED_HEADER_LINE_NUMBER = 0  # for a header that is not a line of the file
ENCODING_ADVICE = "set --encoding (data.encoding), such as gbk, cp950 or big5hkscs"

_LEGACY_ENCODINGS = ["gb18030", "big5hkscs"]
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", *_LEGACY_ENCODINGS]
# Big5 that chardet mistakes for GB18030 scores below this, and a sentence of GB18030 above it.
_MIN_ENCODING_CONFIDENCE = 0.1
_MAX_LINE_LENGTH = 10_000_000  # characters; bounds the memory for a file without line breaks
_BYTE_ORDER_MARK = "\ufeff"
# In a Parquet directory: hidden files, metadata such as _SUCCESS, and Markdown documentation.
_IGNORED_NAME_PATTERN = re.compile(r"\.|_[^=]*$|.*\.md$")
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"

csv.field_size_limit(_MAX_LINE_LENGTH)  # a long review can exceed the default limit


class RawRow(NamedTuple):
    """A row before the header is known. A blank line has no cells."""

    line_number: int
    cells: list[str]


def detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(chardet.DEFAULT_MAX_BYTES)
    detection = chardet.detect(
        sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False
    )
    encoding = detection["encoding"] or "utf-8"  # None for a text with control characters
    if encoding in _LEGACY_ENCODINGS and detection["confidence"] < _MIN_ENCODING_CONFIDENCE:
        raise UserError(f"cannot detect the encoding of {path}: {ENCODING_ADVICE}")
    return "cp950" if encoding == "big5hkscs" else encoding  # the Big5 that Windows writes


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the file's lines with their line endings, without a byte order mark."""
    with path.open(encoding=encoding, newline="") as file:
        for line_number, line in enumerate(iter(partial(file.readline, _MAX_LINE_LENGTH), ""), 1):
            if len(line) == _MAX_LINE_LENGTH:
                raise UserError(
                    f"{path}, line {line_number}: over {_MAX_LINE_LENGTH:,} characters; "
                    "expected one review per line"
                )
            yield line.removeprefix(_BYTE_ORDER_MARK) if line_number == 1 else line


def read_delimited_rows(path: Path, encoding: str, **csv_options: Any) -> Iterator[RawRow]:
    """Yield the rows that `csv.reader` parses with `csv_options`, numbered by their first line."""
    reader = csv.reader(read_lines(path, encoding), **csv_options)
    line_number = 1
    try:
        for cells in reader:
            yield RawRow(line_number=line_number, cells=cells)
            line_number = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{path}, line {line_number}: a quotation mark opens a cell but does not close it; "
            'enclose the cell in quotes and double each " inside it'
        ) from None


def read_line_rows(path: Path, encoding: str) -> Iterator[RawRow]:
    """Yield each line as a row with one cell."""
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        text = line.rstrip("\r\n")
        yield RawRow(line_number=line_number, cells=[text] if text.strip() else [])


def read_first_character(path: Path, encoding: str) -> str:
    """Return the first character that is not whitespace, or a blank."""
    with path.open(encoding=encoding) as file:
        return file.read(1000).removeprefix(_BYTE_ORDER_MARK).lstrip()[:1]


def read_json_records(path: Path, encoding: str) -> Iterator[tuple[int, JsonRecord]]:
    """Yield each object with its line number or, in an array, its position from 1.

    A string in an array is the text of a review.
    """
    records: Iterator[tuple[int, Any]]
    if read_first_character(path, encoding) == "[":
        values = json.loads(path.read_text(encoding).removeprefix(_BYTE_ORDER_MARK))
        records = enumerate(
            ({"text": value} if isinstance(value, str) else value for value in values), 1
        )
    else:
        records = _parse_json_lines(path, encoding)
    for line_number, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{path}, line {line_number}: not a JSON object")
        yield line_number, record


def _parse_json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Yield each non-blank line's number and its value, which is None if it is invalid."""
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield line_number, json.loads(line)
            except json.JSONDecodeError:
                yield line_number, None


def read_json_rows(path: Path, encoding: str) -> Iterator[RawRow]:
    """Yield a header with the keys of all objects, then one row per object."""
    keys = (key for _, record in read_json_records(path, encoding) for key in record)
    columns = list(dict.fromkeys(keys))
    yield RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=columns)
    for line_number, record in read_json_records(path, encoding):
        cells = [format_cell(record.get(column)) for column in columns]
        yield RawRow(line_number=line_number, cells=cells)


def read_parquet_rows(path: Path) -> Iterator[RawRow]:
    """Yield a header, then the rows of a Parquet file or of a directory's files in path order.

    A Hive partition directory such as `shop=7` adds a column.
    """
    file_paths = [path] if path.is_file() else _find_parquet_files(path)
    columns = None
    line_numbers = count(1)
    for file_path in file_paths:
        partition_values = _parse_partition_values(file_path.relative_to(path))
        file_columns = list(dict.fromkeys([*read_parquet_columns(file_path), *partition_values]))
        if columns is None:
            columns = file_columns
            yield RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=columns)
        elif set(file_columns) != set(columns):
            raise UserError(
                f"{file_path} has other columns than {file_paths[0]}: "
                f"expected {', '.join(columns)}; got {', '.join(file_columns)}"
            )
        for record in read_parquet(file_path):
            value_by_column = partition_values | record
            cells = [format_cell(value_by_column[column]) for column in columns]
            yield RawRow(line_number=next(line_numbers), cells=cells)


def _parse_partition_values(relative_path: Path) -> dict[str, str]:
    """Return the `column=value` pairs in the directory names of `relative_path`."""
    value_by_column = {}
    for directory_name in relative_path.parts[:-1]:
        column, separator, quoted_value = directory_name.partition("=")
        if separator:
            value = unquote(quoted_value)
            value_by_column[column] = "" if value == _NULL_PARTITION_VALUE else value
    return value_by_column


def _find_parquet_files(directory: Path) -> list[Path]:
    """Return the sorted Parquet files under `directory`.

    Raises:
        UserError: There are none, or another file exists whose reviews would be skipped.
    """
    if (directory / "_delta_log").exists():
        raise UserError(
            f"{directory} is a Delta table, whose files include deleted rows: export it as Parquet"
        )
    paths: list[Path] = []
    for parent, directory_names, file_names in os.walk(directory, followlinks=True):
        directory_names[:] = _remove_ignored_names(directory_names)
        paths += [Path(parent, name) for name in _remove_ignored_names(file_names)]
    other_paths = sorted(path for path in paths if path.suffix.lower() != ".parquet")
    if len(other_paths) == len(paths):
        raise UserError(f"{directory} is a directory that contains no Parquet file")
    if other_paths:
        raise UserError(
            f"only .parquet files are read from a directory, so {other_paths[0]} would be missed"
        )
    return sorted(paths)


def _remove_ignored_names(names: list[str]) -> list[str]:
    return [name for name in names if not _IGNORED_NAME_PATTERN.match(name)]


def format_cell(value: Any) -> str:
    """Convert a typed value to a string. None and NaN become the empty string."""
    match value:
        case None:
            return ""
        case str():
            # JSON can contain a lone surrogate, which no output format can encode.
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case bytes():
            return value.decode()
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case datetime() if value.time() == time():
            return str(value.date())
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
