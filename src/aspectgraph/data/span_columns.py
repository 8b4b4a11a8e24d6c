"""Read a span from a table row, where it is specified as a string, as offsets, or as both."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from aspectgraph.data.column_names import (
    ASPECT_COLUMN_NAMES,
    OPINION_COLUMN_NAMES,
    TERM_COLUMN_NAMES,
    TERM_END_COLUMN_NAMES,
    TERM_START_COLUMN_NAMES,
)
from aspectgraph.data.label_parsing import is_implicit_term, is_same_words, normalize_cell
from aspectgraph.data.tables import Row, Table
from aspectgraph.schema import Span
from aspectgraph.text.term_matching import find_occurrences, is_valid_span

_MISSING_OFFSETS = {"", "-1"}
_SETFIT_TERM_COLUMN_NAME = "span"
_SETFIT_ORDINAL_COLUMN_NAME = "ordinal"


class SpanColumns(NamedTuple):
    """The names of the columns that specify a span. A column that the table lacks is None."""

    term: str | None  # the span's text: an aspect term or an opinion term
    start: str | None
    end: str | None
    ordinal: str | None = None  # which occurrence of the term is meant, from 0

    @classmethod
    def for_terms(cls, table: Table, aspects_are_terms: bool = False) -> Self:
        """Find the aspect term's columns. If `aspects_are_terms`, an aspect column also matches."""
        term_names = (*TERM_COLUMN_NAMES, _SETFIT_TERM_COLUMN_NAME)
        if aspects_are_terms:
            term_names += ASPECT_COLUMN_NAMES
        start_names, end_names = TERM_START_COLUMN_NAMES, TERM_END_COLUMN_NAMES
        if table.is_prediction_table:  # its columns `start` and `end` locate the evidence
            start_names, end_names = ("term_start",), ("term_end",)
        term_column = table.find_column(term_names)
        return cls(
            term=term_column,
            start=table.find_column(start_names),
            end=table.find_column(end_names),
            ordinal=table.find_column([_SETFIT_ORDINAL_COLUMN_NAME]) if term_column else None,
        )

    @classmethod
    def for_opinions(cls, table: Table) -> Self:
        """Find the opinion term's columns."""
        return cls(
            term=table.find_column(OPINION_COLUMN_NAMES),
            start=table.find_column(["opinion_start"]),
            end=table.find_column(["opinion_end"]),
        )

    def get_words(self, row: Row) -> str:
        """Return the span's text in `row`, which is blank for an implicit span such as `NULL`."""
        words = row.cells[self.term].strip() if self.term else ""
        return "" if is_implicit_term(words) else words

    def get_spans(self, row: Row) -> list[Span]:
        """Return the span at the row's offsets or ordinal, or else every occurrence of its term.

        Invalid offsets are ignored if the term occurs exactly once, because some tools count
        bytes or start at 1.

        Raises:
            ValueError: The offsets or the ordinal are invalid, or the term is not in the text.
        """
        term = self.get_words(row)
        try:
            span = self.parse_offsets(row, term) or self._parse_ordinal(row, term)
        except ValueError:
            occurrences = find_occurrences(row.text, term)
            if len(occurrences) == 1:
                return occurrences
            raise
        return [span] if span else self.find_words(row, term)

    def find_words(self, row: Row, words: str) -> list[Span]:
        """Return every occurrence of `words` in the row's text.

        Raises:
            ValueError: `words` is not blank and does not occur.
        """
        occurrences = find_occurrences(row.text, words)
        if words and not occurrences:
            raise ValueError(f"the {self.term} {words!r} is not in the review")
        return occurrences

    def require_single_span(self, row: Row, spans: Sequence[Span]) -> Span | None:
        """Return the only one of `spans`, or None if there is none.

        Raises:
            ValueError: There are several.
        """
        if len(spans) > 1:
            start, end = spans[0]
            raise ValueError(
                f"{row.text[start:end]!r} occurs {len(spans)} times in the review: specify "
                f"{self.start or 'start'} and {self.end or 'end'}, such as {start} and {end}"
            )
        return spans[0] if spans else None

    def _parse_ordinal(self, row: Row, term: str) -> Span | None:
        """Return the occurrence of `term` that the ordinal selects, or None if it is blank.

        As in SetFit, occurrences are case-sensitive, may overlap, and may be part of a word.

        Raises:
            ValueError: The ordinal is not the index of an occurrence.
        """
        ordinal = normalize_cell(row.cells[self.ordinal]) if self.ordinal else ""
        if not (ordinal and term):
            return None
        starts = [match.start() for match in re.finditer(f"(?={re.escape(term)})", row.text)]
        if not ordinal.isdecimal() or int(ordinal) >= len(starts):
            raise ValueError(
                f"{self.ordinal} is {ordinal}, but it counts from 0 and {term!r} occurs "
                f"{len(starts)} times in the review"
            )
        start = starts[int(ordinal)]
        return start, start + len(term)

    def parse_offsets(self, row: Row, term: str = "") -> Span | None:
        """Return the span in the offset columns, or None if the offsets are missing.

        Raises:
            ValueError: The offsets are not a valid span, or select other text than `term`.
        """
        columns = [column for column in (self.start, self.end) if column]
        values = [normalize_cell(row.cells[column]) for column in columns]
        if set(values) <= _MISSING_OFFSETS:
            return None
        offsets = [int(value) for value in values if value.isdecimal()]
        if len(offsets) != 2 or not is_valid_span(row.text, (offsets[0], offsets[1])):
            actual_cells = " and ".join(f"{column} {row.cells[column]!r}" for column in columns)
            raise ValueError(
                f"{actual_cells} are not a valid span in a text of {len(row.text)} characters"
            )
        start, end = offsets
        span_text = row.text[start:end]
        if term and not is_same_words(span_text, term):
            raise ValueError(f"{self.start} and {self.end} select {span_text!r}, not {term!r}")
        return start, end
