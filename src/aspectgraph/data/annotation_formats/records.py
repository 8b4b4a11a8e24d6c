"""The reviews that a reader parses, and their conversion into the rows of a long table."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aspectgraph.data.file_readers import (
    GENERATED_HEADER_LINE_NUMBER,
    RawRow,
    format_cell,
    read_lines,
)
from aspectgraph.data.label_parsing import UNLABELLED_STATUS
from aspectgraph.schema import POLARITIES, Span

type NumberedLine = tuple[int, str]

_HEADER = (
    *("id", "text", "status", "category", "polarity"),
    *("term", "term_start", "term_end", "opinion", "opinion_start", "opinion_end"),
)


class SourceOpinion(NamedTuple):
    """One opinion, not yet validated. A span is a string if its words were not located."""

    polarity: str
    category: str = ""
    term: Span | str | None = None
    opinion: Span | str | None = None


class SourceReview(NamedTuple):
    line_number: int
    text: str
    opinions: Sequence[SourceOpinion] | None  # None if the review was never labelled
    id: str | None = None  # the default is the review's index in its file


def read_nonblank_lines(path: Path, encoding: str) -> Iterator[NumberedLine]:
    """Yield the number and the stripped text of each non-blank line."""
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            yield line_number, line.strip()


def decode_class_indices(reviews: Sequence[SourceReview]) -> list[SourceReview]:
    """Replace the polarities 0, 1 and 2 with their names, in a file that has the polarity 2."""
    polarities = {opinion.polarity for review in reviews for opinion in review.opinions or ()}
    if "2" not in polarities or "-1" in polarities:
        return list(reviews)
    name_by_index = {str(index): name for index, name in enumerate(POLARITIES)}
    return [
        review._replace(
            opinions=[
                opinion._replace(polarity=name_by_index.get(opinion.polarity, opinion.polarity))
                for opinion in review.opinions or ()
            ]
        )
        for review in reviews
    ]


def generate_rows(reviews: Iterable[SourceReview]) -> Iterator[RawRow]:
    """Yield a header, then one row per distinct opinion. A review without any has one row."""
    yield RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=list(_HEADER))
    for review_index, review in enumerate(reviews):
        review_id = review_index if review.id is None else review.id
        status = UNLABELLED_STATUS if review.opinions is None else None
        for opinion in dict.fromkeys(review.opinions or [SourceOpinion(polarity="")]):
            values = [
                *(review_id, review.text, status, opinion.category, opinion.polarity),
                *_get_span_values(review.text, opinion.term),
                *_get_span_values(review.text, opinion.opinion),
            ]
            yield RawRow(line_number=review.line_number, cells=list(map(format_cell, values)))


def _get_span_values(text: str, span: Span | str | None) -> tuple[str | int | None, ...]:
    """Return the words, the start and the end."""
    if isinstance(span, tuple):
        return text[slice(*span)], *span
    return span, None, None
