"""Read ACOS quadruples, from the original tab-separated files or from PyABSA's JSON Lines."""

import re
from pathlib import Path
from typing import Any

from aspectgraph.data.annotation_formats.json_records import convert_json_records
from aspectgraph.data.annotation_formats.records import (
    SourceOpinion,
    SourceReview,
    decode_class_indices,
    read_nonblank_lines,
)
from aspectgraph.data.annotation_formats.tokens import TokenizedText
from aspectgraph.data.annotation_formats.word_labels import build_word_opinion, locate_opinions
from aspectgraph.data.file_readers import JsonRecord, format_cell
from aspectgraph.errors import UserError
from aspectgraph.schema import POLARITIES, Span

_OFFSETS = r"-?\d+,-?\d+"
ACOS_LINE_PATTERN = re.compile(rf"[^\t]+\t\s*{_OFFSETS} .+ {_OFFSETS}")
_QUAD_PATTERN = re.compile(rf"({_OFFSETS}) +(.+?) +([012]) +({_OFFSETS})")


def read_acos_lines(path: Path, encoding: str) -> list[SourceReview]:
    """Return the reviews of a file with a tokenized sentence and its quadruples on each line."""
    reviews = []
    for line_number, line in read_nonblank_lines(path, encoding):
        sentence, *quads = line.split("\t")
        tokens = TokenizedText.from_tokens(sentence.split())
        try:
            opinions = [_parse_quad(tokens, quad.strip()) for quad in quads if quad.strip()]
        except ValueError as error:
            raise UserError(f"{path}, line {line_number}: {error}") from None
        reviews.append(SourceReview(line_number=line_number, text=tokens.text, opinions=opinions))
    return reviews


def _parse_quad(tokens: TokenizedText, quad: str) -> SourceOpinion:
    if not (match := _QUAD_PATTERN.fullmatch(quad)):
        raise ValueError(
            "expected the term's token offsets, the category, the polarity 0, 1 or 2, and the "
            f"opinion's token offsets, such as '0,2 FOOD#QUALITY 2 3,4'; got {quad!r}"
        )
    term_offsets, category, class_index, opinion_offsets = match.groups()
    return SourceOpinion(
        polarity=POLARITIES[int(class_index)],
        category=category,
        term=_parse_token_span(tokens, term_offsets),
        opinion=_parse_token_span(tokens, opinion_offsets),
    )


def _parse_token_span(tokens: TokenizedText, offsets: str) -> Span | None:
    """The end is exclusive. An empty range, normally `-1,-1`, is an implicit span."""
    start, end = map(int, offsets.split(","))
    return None if start == end else tokens.get_span(start, end - 1)


def is_acos_record(record: JsonRecord) -> bool:
    """Return whether `record` has a list `labels` of objects with an aspect and a polarity."""
    labels = record.get("labels")
    return isinstance(labels, list) and any(
        isinstance(label, dict) and {"aspect", "polarity"} <= label.keys() for label in labels
    )


def read_acos_records(path: Path, encoding: str) -> list[SourceReview]:
    """Return the reviews of a JSON file whose records have `text` and `labels`."""
    reviews = convert_json_records(path, encoding, _convert_record, "an ACOS record")
    return locate_opinions(decode_class_indices(reviews))


def _convert_record(line_number: int, record: JsonRecord) -> SourceReview:
    return SourceReview(
        line_number=line_number,
        id=record.get("id"),
        text=format_cell(record["text"]),
        opinions=[_convert_label(label) for label in record["labels"] or ()],
    )


def _convert_label(label: dict[str, Any]) -> SourceOpinion:
    return build_word_opinion(
        term=format_cell(label["aspect"]),
        category=format_cell(label.get("category")),
        polarity=format_cell(label["polarity"]),
        opinion=format_cell(label.get("opinion")),
    )
