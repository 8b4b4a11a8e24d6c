"""Predict the reviews in a table, one chunk at a time."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, tee
from typing import TYPE_CHECKING, NamedTuple

from tqdm import tqdm

from aspectgraph.analysis.term_prediction import predict_row_terms
from aspectgraph.data.aspect_layout import find_label_columns
from aspectgraph.data.prediction_rows import select_input_rows
from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.splits import hash_text
from aspectgraph.data.tables import Row, Table
from aspectgraph.inference.requests import Term
from aspectgraph.inference.results import MAX_CHARACTERS, Result

if TYPE_CHECKING:
    from aspectgraph.analysis.analyzer import Analyzer

logger = logging.getLogger(__name__)


class RowResult(NamedTuple):
    row: Row
    result_by_column: dict[str, Result]  # the review, then each follow-up; offsets refer to these


class TablePrediction(NamedTuple):
    table: Table  # the input, after `select_input_table`
    row_count: int
    row_results: Iterator[RowResult]  # lazy: the model runs as this is consumed


def predict_table(
    analyzer: Analyzer,
    table: Table,
    aspects: Sequence[str] | None = None,
    terms: Sequence[Term] = (),
    sample_size: int | None = None,
    assume_mentioned: bool = False,
) -> TablePrediction:
    """Predict every row of `table`, or a sample of `sample_size` distinct reviews.

    `aspects` and `terms` apply to every row. An invalid row is reported before the model runs.
    """
    table = select_input_table(analyzer, table, aspects)
    rows: Iterable[Row] = table.iter_rows()
    if sample_size:
        rows = sample_rows(rows, sample_size)
        row_count = len(rows)
    else:
        row_count = table.count_rows()
    row_results = predict_rows(
        analyzer, table, rows, row_count, aspects, terms, assume_mentioned=assume_mentioned
    )
    return TablePrediction(table=table, row_count=row_count, row_results=row_results)


def predict_rows(
    analyzer: Analyzer,
    table: Table,
    rows: Iterable[Row],
    row_count: int,
    aspects: Sequence[str] | None = None,
    terms: Sequence[Term] = (),
    use_term_columns: bool = True,
    assume_mentioned: bool = False,
) -> Iterator[RowResult]:
    """Predict `row_count` `rows` of `table`.

    Without `aspects` or `terms`, a term model classifies the terms in the table's columns. If
    there are none or `use_term_columns` is false, it extracts the terms if it can.
    """
    task = analyzer.metadata.task
    rows, input_rows = tee(rows)
    has_term_columns = use_term_columns and any(
        SpanColumns.for_terms(table, aspects_are_terms=True)
    )
    extracts_terms = task.extracts_opinions and not has_term_columns
    if task.has_categories or aspects or terms or extracts_terms:
        text_columns = table.text_columns
        texts = chain.from_iterable(_get_texts(row, text_columns).values() for row in input_rows)
        term_lists = [terms] * row_count if terms else None
        results = analyzer.stream(texts, aspects, term_lists, assume_mentioned=assume_mentioned)
    else:
        text_columns = [table.text_column]
        results = predict_row_terms(analyzer, table, input_rows)
    for row in tqdm(rows, "predict", row_count, unit="review", smoothing=0, delay=0.5):
        result_by_column = {column: next(results) for column in _get_texts(row, text_columns)}
        for column, result in result_by_column.items():
            if result.status == "refused":
                reason = analyzer.describe_refusal(row.cells[column])
                logger.warning("refused review %s: %s", row.id, reason)
        yield RowResult(row=row, result_by_column=result_by_column)


def select_input_table(analyzer: Analyzer, table: Table, aspects: Sequence[str] | None) -> Table:
    """Reduce a file with one row per opinion to one row per review, unless its terms are needed."""
    task = analyzer.metadata.task
    has_opinion_labels = any(SpanColumns.for_opinions(table))
    if task.has_categories or aspects or (task.extracts_opinions and has_opinion_labels):
        table = table.drop_term_columns()
        return select_input_rows(table, find_label_columns(table))
    return select_input_rows(table) if task.extracts_opinions else table


def _get_texts(row: Row, text_columns: Sequence[str]) -> dict[str, str]:
    """Return the review and each non-blank follow-up, by column."""
    review_column, *follow_up_columns = text_columns
    columns = [review_column, *(name for name in follow_up_columns if row.cells[name].strip())]
    return {column: row.cells[column] for column in columns}


def sample_rows(rows: Iterable[Row], sample_size: int) -> list[Row]:
    """Return distinct reviews in file order. A larger sample contains every smaller one."""
    heap: list[tuple[int, Row]] = []
    sampled_ranks = set()
    for row in rows:
        rank = hash_text(row.text) % 2**32  # the high bits select the split and must stay uniform
        if row.text.strip() and len(row.text) <= MAX_CHARACTERS and rank not in sampled_ranks:
            sampled_ranks.add(rank)
            heapq.heappush(heap, (rank, row))
            if len(heap) > sample_size:
                lowest_rank, _ = heapq.heappop(heap)
                sampled_ranks.remove(lowest_rank)
    return sorted(row for _, row in heap)
