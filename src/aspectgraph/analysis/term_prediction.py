"""Classify the terms that a table's own columns specify."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import tee
from typing import TYPE_CHECKING

from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.tables import Row, Table
from aspectgraph.errors import UserError
from aspectgraph.inference.results import Result
from aspectgraph.schema import Span

if TYPE_CHECKING:
    from aspectgraph.analysis.analyzer import Analyzer


def predict_row_terms(analyzer: Analyzer, table: Table, rows: Iterable[Row]) -> Iterator[Result]:
    """Yield a result for each row's term. All terms of one review share a graph, in any row."""
    span_columns = SpanColumns.for_terms(table, aspects_are_terms=True)
    if not any(span_columns):
        raise UserError(
            "this model classifies terms but cannot extract them: give --aspects, --term, or a "
            "file with a column term or the columns start and end"
        )
    spans_by_text_hash = _collect_term_spans(table)
    rows, text_rows, term_rows = tee(rows, 3)
    review_results = analyzer.stream(
        texts=(row.text for row in text_rows),
        terms=(sorted(spans_by_text_hash[hash(row.text)]) for row in term_rows),
    )
    for result, row in zip(review_results, rows, strict=True):
        row_spans = span_columns.get_spans(row)
        row_opinions = tuple(
            opinion for opinion in result.opinions if opinion.term_span in row_spans
        )
        if result.opinions and not row_opinions:
            yield Result(status="no_opinion")
        else:
            yield replace(result, opinions=row_opinions)


@lru_cache(1)  # a Ray worker processes one table in many partitions
def _collect_term_spans(table: Table) -> dict[int, set[Span]]:
    """Read the whole table, which also reports an invalid term before the model runs."""
    span_columns = SpanColumns.for_terms(table, aspects_are_terms=True)
    spans_by_text_hash: dict[int, set[Span]] = defaultdict(set)
    for row in table.iter_rows():
        try:
            spans_by_text_hash[hash(row.text)].update(span_columns.get_spans(row))
        except ValueError as error:
            raise table.build_error(row.line_number, str(error)) from None
    return spans_by_text_hash
