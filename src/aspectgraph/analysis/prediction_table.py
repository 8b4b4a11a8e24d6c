"""Read a prediction table, with a user's corrections, as the results that it states."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data.aspect_layout import AspectLayout, detect_aspect_layout
from aspectgraph.data.corrections import RowAnnotation, parse_corrected_rows
from aspectgraph.data.prediction_rows import get_review_key
from aspectgraph.data.tables import Row, Table
from aspectgraph.inference.evidence import find_clause
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.schema import POLARITIES, Span
from aspectgraph.text.clauses import split_clauses


def read_row_results(table: Table) -> Iterator[RowResult]:
    """Yield one result per review of a prediction table, in order of its first row.

    A probability that the table lacks is NaN.
    """
    rows = list(table.iter_rows())
    layout = detect_aspect_layout(table, rows)
    rows_by_review = defaultdict(list)
    for row in rows:
        rows_by_review[get_review_key(table, row)].append(row)
    for review_rows in rows_by_review.values():
        rows_by_column: dict[str, list[Row]] = {table.text_column: []}
        for row in review_rows:
            column = table.get_source_column(row.cells, row.line_number)
            rows_by_column.setdefault(column, []).append(row)
        first_row = review_rows[0]
        yield RowResult(
            row=first_row._replace(text=first_row.cells[table.text_column]),
            result_by_column={
                column: _build_result(table, text_rows, layout)
                for column, text_rows in rows_by_column.items()
            },
        )


def _build_result(table: Table, rows: Sequence[Row], layout: AspectLayout) -> Result:
    opinions = tuple(
        _build_opinion(row_annotation)
        for row_annotation in parse_corrected_rows(table, rows, layout)
        if row_annotation.annotation.polarity in POLARITIES
    )
    if opinions:
        return Result(status="ok", opinions=opinions)
    is_refused = any(row.cells.get("status") == "refused" for row in rows)
    return Result(status="refused" if is_refused else "no_opinion")


def _build_opinion(row_annotation: RowAnnotation) -> Opinion:
    row, annotation = row_annotation
    start, end = _find_evidence(row, annotation.opinion_span or annotation.term_span)
    term_start, term_end = annotation.term_span or (None, None)
    opinion_start, opinion_end = annotation.opinion_span or (None, None)
    term = row.text[term_start:term_end] if annotation.term_span else None
    return Opinion(
        aspect=annotation.category or term or "",
        polarity=annotation.polarity,
        confidence=_parse_number(row, f"p_{annotation.polarity}"),
        p_negative=_parse_number(row, "p_negative"),
        p_neutral=_parse_number(row, "p_neutral"),
        p_positive=_parse_number(row, "p_positive"),
        evidence=row.text[start:end],
        start=start,
        end=end,
        term=term,
        term_start=term_start,
        term_end=term_end,
        opinion=row.text[opinion_start:opinion_end] if annotation.opinion_span else None,
        opinion_start=opinion_start,
        opinion_end=opinion_end,
    )


def _find_evidence(row: Row, main_span: Span | None) -> Span:
    """Return the row's evidence, unless a correction moved `main_span` out of it."""
    evidence = row.cells.get("evidence", "")
    offset = _parse_number(row, "start")
    start = row.text.find(evidence, int(offset) if math.isfinite(offset) else 0)
    end = start + len(evidence)
    if evidence and start >= 0 and (not main_span or start <= main_span[0] < end):
        return start, end
    return find_clause(split_clauses(row.text), main_span) if main_span else (0, len(row.text))


def _parse_number(row: Row, column: str) -> float:
    try:
        return float(row.cells.get(column, ""))
    except ValueError:
        return math.nan
