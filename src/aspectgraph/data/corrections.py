"""Read the opinions of a prediction table that a user has corrected.

Users edit the labels and the words, but rarely the offsets, and they add an opinion by copying a
row. So the words take precedence over the offsets, and a copy does not inherit spans.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from aspectgraph.data.annotation_parser import AnnotationParser
from aspectgraph.data.aspect_layout import AspectLayout
from aspectgraph.data.corrected_spans import SpanCells, locate_spans
from aspectgraph.data.label_parsing import is_same_words, normalize_cell
from aspectgraph.data.tables import Row, Table
from aspectgraph.schema import POLARITIES, Annotation

logger = logging.getLogger(__name__)

# Rows that agree in these columns and in the offsets of their spans come from one prediction.
_PREDICTION_COLUMNS = ("confidence", "p_aspect", "start", "end")


class RowAnnotation(NamedTuple):
    row: Row
    annotation: Annotation


class _CorrectedRow(NamedTuple):
    row: Row
    polarity: str | None  # None if the row is no opinion
    aspect: str
    term: SpanCells
    opinion: SpanCells

    @property
    def has_predicted_words(self) -> bool:
        return not (self.term.is_edited or self.opinion.is_edited)


def parse_corrected_rows(
    table: Table,
    rows: Sequence[Row],
    layout: AspectLayout = AspectLayout.CATEGORIES,
    zero_class: str = "neutral",
) -> list[RowAnnotation]:
    """Return the opinions in one review's rows of a prediction table, with the user's corrections.

    Args:
        table: The prediction table.
        rows: All rows with the review's id and text, in file order.
        layout: The result of `detect_aspect_layout`. It is TERMS for a term model's output.
        zero_class: The class that the polarity `0` means.

    Returns:
        Each opinion with its row. Cleared rows, `not_mentioned` rows without a polarity, and
        unchanged copies are omitted.

    Raises:
        UserError: A correction is incomplete or ambiguous. The message names the line.
    """
    parser = AnnotationParser(table, layout, zero_class)
    rows_by_prediction = defaultdict(list)
    for row in rows:
        corrected_row = _read_row(parser, row)
        rows_by_prediction[_get_prediction_key(corrected_row)].append(corrected_row)
    row_annotations = []
    for copies in rows_by_prediction.values():
        copy_annotations = []
        for row, polarity, aspect, term, opinion in _resolve_copies(table, copies, layout):
            if polarity is None:
                continue
            try:
                if layout is AspectLayout.TERMS:
                    term = _merge_aspect_into_term(aspect, term)
                spans = locate_spans(row, term, opinion, is_copy=len(copies) > 1)
            except ValueError as error:
                raise table.build_error(row.line_number, str(error)) from None
            annotation = parser.build_annotation(row, polarity, *spans)
            copy_annotations.append(RowAnnotation(row=row, annotation=annotation))
        _reject_contradicting_copies(table, copy_annotations)
        row_annotations += copy_annotations
    return sorted(row_annotations, key=lambda row_annotation: row_annotation.row.line_number)


def _read_row(parser: AnnotationParser, row: Row) -> _CorrectedRow:
    term = SpanCells.from_row(row, parser.term_columns)
    return _CorrectedRow(
        row=row,
        polarity=parser.parse_polarity(row),
        aspect=row.cells[parser.aspect_column].strip() if parser.aspect_column else term.words,
        term=term,
        opinion=SpanCells.from_row(row, parser.opinion_columns),
    )


def _get_prediction_key(corrected_row: _CorrectedRow) -> tuple[object, ...]:
    """Return a key that a row shares only with its copies."""
    row = corrected_row.row
    spans = (corrected_row.term.offsets, corrected_row.opinion.offsets)
    if not any(spans) or row.cells.get("confidence") == "":  # nothing to inherit, or no prediction
        return (row.line_number,)
    return (*spans, *(normalize_cell(row.cells.get(column, "")) for column in _PREDICTION_COLUMNS))


def _resolve_copies(
    table: Table, copies: list[_CorrectedRow], layout: AspectLayout
) -> list[_CorrectedRow]:
    """Return the rows of one prediction, with its unedited words on at most one of them."""
    retyped_rows = []
    row_by_labels: dict[tuple[str, str | None], _CorrectedRow] = {}
    for index, copy in enumerate(copies):
        is_cleared_original = index == 0 and copy.polarity is None
        if is_cleared_original or (copy.polarity and copy.has_predicted_words):
            row_by_labels.setdefault((copy.aspect, copy.polarity), copy)
        else:
            retyped_rows.append(copy)
    unedited_rows = list(row_by_labels.values())
    if len(unedited_rows) < 2:
        return unedited_rows + retyped_rows

    original = _find_original(table, unedited_rows, layout)
    spanless_rows = []
    for copy in unedited_rows:
        if copy is not original:
            logger.warning(
                "%s, line %d: this copy of line %d is read without that line's term and opinion",
                table.name,
                copy.row.line_number,
                original.row.line_number,
            )
            spanless_rows.append(
                copy._replace(term=copy.term.clear(), opinion=copy.opinion.clear())
            )
    return [original, *spanless_rows, *retyped_rows]


def _find_original(
    table: Table, copies: list[_CorrectedRow], layout: AspectLayout
) -> _CorrectedRow:
    """Return the row that the model predicted, among rows with its words and different labels.

    Raises:
        UserError: The cells do not show which row that is.
    """
    first_copy, *later_copies = copies
    if first_copy.polarity is None:
        return first_copy
    if layout is AspectLayout.TERMS:
        originals = [copy for copy in copies if is_same_words(copy.aspect, copy.term.words)]
        if len(originals) == 1:
            return originals[0]
    elif _has_predicted_polarity(first_copy) and not any(
        map(_has_predicted_polarity, later_copies)
    ):
        return first_copy
    raise table.build_error(
        later_copies[0].row.line_number,
        f"this row and line {first_copy.row.line_number} have the same term and opinion, but "
        "different labels; in the copied row, type its own term and opinion, or clear both",
    )


def _has_predicted_polarity(corrected_row: _CorrectedRow) -> bool:
    cells = corrected_row.row.cells
    predicted_polarities = [
        polarity
        for polarity in POLARITIES
        if cells.get(f"p_{polarity}", "") == cells.get("confidence")
    ]
    return predicted_polarities == [corrected_row.polarity]


def _reject_contradicting_copies(table: Table, copies: list[RowAnnotation]) -> None:
    """Raise a UserError if a copy with a new term and polarity kept its source's opinion words."""
    for first_copy, copy in combinations(copies, 2):
        first_annotation, annotation = first_copy.annotation, copy.annotation
        opinion_span = annotation.opinion_span
        has_same_words = opinion_span and opinion_span == first_annotation.opinion_span
        if has_same_words and annotation.polarity != first_annotation.polarity:
            raise table.build_error(
                copy.row.line_number,
                f"this row and line {first_copy.row.line_number} have the same opinion, but "
                "different polarities; in the copied row, type its own opinion, or clear it",
            )


def _merge_aspect_into_term(aspect: str, term: SpanCells) -> SpanCells:
    """Return the term of a term model's row, in which the user may edit `aspect` or `term`.

    Raises:
        ValueError: The two cells contradict each other.
    """
    is_aspect_edited = not is_same_words(aspect, term.predicted_words)
    if not is_aspect_edited or is_same_words(aspect, term.words):
        return term
    if aspect and not (term.is_edited and term.words):
        return term._replace(words=aspect)
    raise ValueError(
        f"aspect is {aspect!r} and {term.columns.term} is {term.words!r}; "
        "in a table without categories, they must be equal"
    )
