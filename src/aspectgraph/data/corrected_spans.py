"""Locate the term and the opinion words of a corrected row, whose offsets may be stale."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from aspectgraph.data.label_parsing import is_same_words
from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.tables import Row
from aspectgraph.schema import Span
from aspectgraph.text.clauses import split_clauses


class SpanCells(NamedTuple):
    """The cells of one span in a row of a prediction table."""

    columns: SpanColumns
    words: str
    offsets: Span | None  # None if they are blank or invalid
    predicted_words: str  # the text at `offsets`

    @classmethod
    def from_row(cls, row: Row, columns: SpanColumns) -> Self:
        try:
            offsets = columns.parse_offsets(row)
        except ValueError:
            offsets = None
        predicted_words = row.text[slice(*offsets)] if offsets else ""
        words = columns.get_words(row) if columns.term else predicted_words
        return cls(columns=columns, words=words, offsets=offsets, predicted_words=predicted_words)

    @property
    def is_edited(self) -> bool:
        return not is_same_words(self.words, self.predicted_words)

    def clear(self) -> Self:
        return self._replace(words="", offsets=None, predicted_words="")


def locate_spans(
    row: Row, term: SpanCells, opinion: SpanCells, is_copy: bool
) -> tuple[Span | None, Span | None]:
    """Return the row's term span and opinion span. Blank words have no span.

    Of several occurrences of retyped words, the one in the other span's clause is meant, or else
    the one that overlaps the old offsets.

    Args:
        row: A row of a prediction table.
        term: Its term's cells.
        opinion: Its opinion's cells.
        is_copy: Whether another row has the same offsets, so they may not describe this row.

    Raises:
        ValueError: Words are not in the review, or their occurrence is ambiguous.
    """
    is_retyped = any(cells.is_edited and cells.words for cells in (term, opinion))
    term_spans, opinion_spans = (
        [cells.offsets]
        if cells.offsets and not cells.is_edited and not (is_copy and is_retyped)
        else cells.columns.find_words(row, cells.words)
        for cells in (term, opinion)
    )
    return (
        _select_span(row, term, term_spans, opinion_spans, is_copy),
        _select_span(row, opinion, opinion_spans, term_spans, is_copy),
    )


def _select_span(
    row: Row, cells: SpanCells, spans: list[Span], other_spans: list[Span], is_copy: bool
) -> Span | None:
    if len(spans) > 1:
        clauses = _select_overlapping(split_clauses(row.text), other_spans)
        spans = _select_overlapping(spans, clauses) or spans
        if cells.offsets and not (is_copy and cells.is_edited):
            spans = _select_overlapping(spans, [cells.offsets]) or spans
    return cells.columns.require_single_span(row, spans)


def _select_overlapping(spans: Sequence[Span], other_spans: Sequence[Span]) -> list[Span]:
    return [
        (start, end)
        for start, end in spans
        if any(start < other_end and other_start < end for other_start, other_end in other_spans)
    ]
