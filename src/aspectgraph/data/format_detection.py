"""Detect a file's format and its delimiter, and open it as one or more sheets of raw rows."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from aspectgraph.data.annotation_formats.detection import (
    ANNOTATION_SUFFIXES,
    find_annotation_reader,
)
from aspectgraph.data.file_readers import (
    ENCODING_ADVICE,
    GENERATED_HEADER_LINE_NUMBER,
    JSON_SUFFIXES,
    RawRow,
    detect_encoding,
    read_delimited_rows,
    read_first_character,
    read_json_rows,
    read_line_rows,
    read_parquet_rows,
)
from aspectgraph.data.header_detection import (
    find_header_index,
    is_text_column_name,
    take_leading_rows,
)
from aspectgraph.data.workbook_reader import is_workbook, read_sheet_rows, read_sheet_visibility
from aspectgraph.errors import UserError, get_first_line

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
# Many shop systems export delimited text or HTML with the suffix .xls.
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt", ".xls")
INPUT_SUFFIXES = (
    *_DELIMITED_SUFFIXES,
    *_WORKBOOK_SUFFIXES,
    *JSON_SUFFIXES,
    ".parquet",
    *ANNOTATION_SUFFIXES,
)


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """A worksheet, or the whole of a file in another format, before its header is known.

    Attributes:
        path: The file, or the directory of Parquet files.
        reader: Returns a new iterable of all rows, including the header and any rows above it.
        title: The worksheet's name. None if the file is not a workbook.
        is_visible: False for a hidden worksheet.
        delimiter: That of delimited text, in which a missing or stray quote can corrupt a row.
        has_generated_term_columns: See `Table`.
        has_separate_term_labels: See `Table`.
    """

    path: Path
    reader: Callable[[], Iterable[RawRow]]
    title: str | None = None
    is_visible: bool = True
    delimiter: str | None = None
    has_generated_term_columns: bool = False
    has_separate_term_labels: bool = False

    @property
    def name(self) -> str:
        """The sheet's description in messages."""
        return str(self.path) if self.title is None else f"{self.path}, sheet {self.title}"

    @property
    def is_spreadsheet(self) -> bool:
        """Whether this is a worksheet or delimited text, which can have units and totals."""
        return bool(self.title or self.delimiter)

    @cached_property
    def leading_rows(self) -> list[RawRow]:
        return take_leading_rows(self.read_rows())

    def read_rows(self) -> Iterator[RawRow]:
        with wrap_read_errors(self.path):
            yield from self.reader()


def open_sheets(
    path: Path, text_column: str | None = None, encoding: str | None = None
) -> list[Sheet]:
    """Return the sheets of the file at `path`. A directory is a Parquet dataset.

    Args:
        path: The file or directory.
        text_column: Identifies the header, which determines the delimiter.
        encoding: That of a text file. By default it is detected.
    """
    suffix = path.suffix.lower()
    with wrap_read_errors(path):
        if not path.exists():
            raise UserError(f"there is no file {path}")
        if path.is_dir() or suffix == ".parquet":
            return [Sheet(path=path, reader=partial(read_parquet_rows, path))]
        if suffix not in INPUT_SUFFIXES:
            raise UserError(f"{path}: expected a file ending in {', '.join(INPUT_SUFFIXES)}")
        if suffix in _WORKBOOK_SUFFIXES or is_workbook(path):
            return [
                Sheet(
                    path=path,
                    reader=partial(read_sheet_rows, path, title),
                    title=title,
                    is_visible=is_visible,
                )
                for title, is_visible in read_sheet_visibility(path).items()
            ]
        if not path.stat().st_size:
            raise UserError(f"{path} is empty")
        codec_name = _validate_encoding(encoding) if encoding else detect_encoding(path)
        return [_open_text_file(path, codec_name, text_column)]


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception in the block into a UserError that names `path`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or get_first_line(error)}") from None
    except UnicodeError:
        raise UserError(
            f"{path} is damaged or mixes encodings: {ENCODING_ADVICE}, or save it again as UTF-8"
        ) from None
    except UserError:
        raise
    except Exception as error:  # each parser has its own exception types
        reason = get_first_line(error)
        raise UserError(f"{path} is not a valid {path.suffix} file: {reason}") from None


def _validate_encoding(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise UserError(f"unknown encoding {encoding!r}: {ENCODING_ADVICE}") from None


def _open_text_file(path: Path, encoding: str, text_column: str | None) -> Sheet:
    if annotation_reader := find_annotation_reader(path, encoding):
        return Sheet(
            path=path,
            reader=annotation_reader.read_rows,
            has_generated_term_columns=True,
            has_separate_term_labels=annotation_reader.has_separate_term_labels,
        )
    suffix = path.suffix.lower()
    first_character = read_first_character(path, encoding)
    if suffix in JSON_SUFFIXES:
        return Sheet(path=path, reader=partial(read_json_rows, path, encoding))
    if suffix == ".xls" and first_character == "<":
        raise UserError(f"{path} is HTML or XML, not a workbook: save it as .xlsx in Excel")
    return _open_delimited_file(path, encoding, text_column)


def _open_delimited_file(path: Path, encoding: str, text_column: str | None) -> Sheet:
    """A .txt file without a delimited header has one review per line."""
    delimiter, header = _detect_delimiter(path, encoding, text_column)
    if path.suffix.lower() == ".txt" and len(header) < 2:
        if header:
            return Sheet(path=path, reader=partial(read_line_rows, path, encoding))
        if not text_column and not _has_constant_tab_count(path, encoding):
            generated_header = RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=["text"])
            return Sheet(
                path=path, reader=lambda: chain([generated_header], read_line_rows(path, encoding))
            )
    has_space_after_delimiter = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    reader = partial(
        read_delimited_rows,
        path,
        encoding,
        delimiter=delimiter,
        skipinitialspace=has_space_after_delimiter,
        strict=True,
    )
    return Sheet(path=path, reader=reader, delimiter=delimiter)


def _detect_delimiter(path: Path, encoding: str, text_column: str | None) -> tuple[str, list[str]]:
    """Return the delimiter that produces the widest header, and that header's cells.

    If no delimiter produces a header, return the suffix's default delimiter and no cells.
    """
    suffix = path.suffix.lower()
    delimiters = ",\t;|" if suffix == ".csv" else "\t,;|"  # in order of priority
    best_delimiter = delimiters[0]
    widest_header: list[str] = []
    for delimiter in delimiters:
        leading_rows = take_leading_rows(read_delimited_rows(path, encoding, delimiter=delimiter))
        header_index = find_header_index(leading_rows, text_column)
        if header_index is None:
            continue
        header = leading_rows[header_index].cells
        # Below the first line of a .txt file, "评论,不错" is a review. Only a tab-separated row,
        # as Excel exports it, can be a header there.
        is_tab_separated = delimiter == "\t" and len(header) > 1
        names_text = bool(text_column) or any(map(is_text_column_name, header))
        if suffix == ".txt" and not is_tab_separated and (header_index > 0 or not names_text):
            continue
        if len(header) > len(widest_header):
            best_delimiter, widest_header = delimiter, header
    return best_delimiter, widest_header


def _has_constant_tab_count(path: Path, encoding: str) -> bool:
    """Return whether all leading lines have the same non-zero number of tabs, as a table has."""
    leading_rows = take_leading_rows(read_line_rows(path, encoding))
    tab_counts = {row.cells[0].count("\t") for row in leading_rows}
    return len(tab_counts) == 1 and 0 not in tab_counts
