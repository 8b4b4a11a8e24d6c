"""Recognize a labelled file by its content, and return its reader."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from aspectgraph.data.annotation_formats import acos, doccano, iob, label_studio, tuple_lines
from aspectgraph.data.annotation_formats.placeholder import TERM_PLACEHOLDER, read_placeholder_rows
from aspectgraph.data.annotation_formats.records import (
    SourceReview,
    generate_rows,
    read_nonblank_lines,
)
from aspectgraph.data.annotation_formats.semeval import read_semeval_rows
from aspectgraph.data.file_readers import JSON_SUFFIXES, RawRow, read_json_records

type ReviewReader = Callable[[Path, str], list[SourceReview]]

_PLACEHOLDER_SUFFIXES = (".seg", ".raw", ".apc", ".dat")
ANNOTATION_SUFFIXES = (".xml", ".atepc", *_PLACEHOLDER_SUFFIXES)  # never those of a plain table
_LINE_SUFFIXES = (".txt", ".tsv", *_PLACEHOLDER_SUFFIXES)
_LEADING_LINE_COUNT = 30
_LEADING_RECORD_COUNT = 1000  # a partly labelled export may start with unlabelled records

_READER_BY_LINE_PATTERN = {
    tuple_lines.TUPLE_LINE_PATTERN: tuple_lines.read_tuple_lines,
    acos.ACOS_LINE_PATTERN: acos.read_acos_lines,
    iob.IOB_LINE_PATTERN: iob.read_iob_sentences,
}
_READER_BY_RECORD_TEST = {
    label_studio.is_label_studio_task: label_studio.read_label_studio_tasks,
    acos.is_acos_record: acos.read_acos_records,
    doccano.is_doccano_record: doccano.read_doccano_records,
}


class AnnotationReader(NamedTuple):
    read_rows: Callable[[], Iterable[RawRow]]  # a generated header, then one row per opinion
    has_separate_term_labels: bool = False  # see `Table`


def find_annotation_reader(path: Path, encoding: str) -> AnnotationReader | None:
    """Return the reader of a labelled file in another tool's format.

    Args:
        path: A text file.
        encoding: Its encoding.

    Returns:
        The reader, or None if the file is a plain table or has one review per line.
    """
    suffix = path.suffix.lower()
    if suffix == ".xml":
        read_rows = partial(read_semeval_rows, path, encoding)
        return AnnotationReader(read_rows=read_rows, has_separate_term_labels=True)
    if read_reviews := _find_review_reader(path, encoding):
        return AnnotationReader(read_rows=partial(_read_rows, read_reviews, path, encoding))
    if _is_placeholder_file(path, encoding):
        return AnnotationReader(read_rows=partial(read_placeholder_rows, path, encoding))
    return None


def _read_rows(read_reviews: ReviewReader, path: Path, encoding: str) -> Iterator[RawRow]:
    return generate_rows(read_reviews(path, encoding))


def _find_review_reader(path: Path, encoding: str) -> ReviewReader | None:
    suffix = path.suffix.lower()
    if suffix == ".atepc":
        return iob.read_iob_sentences
    if suffix in JSON_SUFFIXES:
        for _, record in islice(read_json_records(path, encoding), _LEADING_RECORD_COUNT):
            for is_format_record, read_records in _READER_BY_RECORD_TEST.items():
                if is_format_record(record):
                    return read_records
    elif suffix in _LINE_SUFFIXES:
        lines = _read_leading_lines(path, encoding)
        for pattern, read_reviews in _READER_BY_LINE_PATTERN.items():
            match_count = sum(bool(pattern.fullmatch(line)) for line in lines)
            if match_count and 2 * match_count >= len(lines):  # a malformed line is reported later
                return read_reviews
    return None


def _is_placeholder_file(path: Path, encoding: str) -> bool:
    suffix = path.suffix.lower()
    if suffix != ".txt":
        return suffix in _PLACEHOLDER_SUFFIXES
    return any(TERM_PLACEHOLDER in line for line in _read_leading_lines(path, encoding)[:1])


def _read_leading_lines(path: Path, encoding: str) -> list[str]:
    return [line for _, line in islice(read_nonblank_lines(path, encoding), _LEADING_LINE_COUNT)]
