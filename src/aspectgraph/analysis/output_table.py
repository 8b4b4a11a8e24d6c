"""The layout of the prediction table: one row per opinion, followed by the input's columns."""

from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data.column_names import TEXT_COLUMN_NAMES, find_column, normalize_column_name
from aspectgraph.data.prediction_cells import abbreviate_repeats
from aspectgraph.data.prediction_rows import (
    BASE_COLUMNS,
    PREDICTION_COLUMNS,
    PROBABILITY_COLUMNS,
    SPAN_COLUMNS,
)
from aspectgraph.data.tables import SOURCE_COLUMN, Table
from aspectgraph.inference.results import Opinion
from aspectgraph.task import Task

# An input column with one of these names would be misread when the table is loaded again.
_RESERVED_NAMES = {*map(normalize_column_name, ("id", *PREDICTION_COLUMNS)), *TEXT_COLUMN_NAMES}


class Outcome(NamedTuple):
    """The contents of one output row."""

    column: str  # the text column that it is about
    status: str
    aspect: str | None = None
    opinion: Opinion | None = None


def build_output_table(
    table: Table, row_results: Iterable[RowResult], task: Task
) -> tuple[pa.Schema, Iterator[list[Any]]]:
    """Return the schema and the lazy rows. A review without opinions has one row."""
    opinion_columns = BASE_COLUMNS | (SPAN_COLUMNS if task.has_spans else {}) | PROBABILITY_COLUMNS
    input_column_by_name = name_input_columns(table)
    name_by_input_column = {column: name for name, column in input_column_by_name.items()}
    has_follow_ups = len(table.text_columns) > 1
    label_columns = ["status", SOURCE_COLUMN] if has_follow_ups else ["status"]
    schema = pa.schema(
        {"id": pa.string(), **opinion_columns}
        | dict.fromkeys([*label_columns, *input_column_by_name], pa.string())
    )
    get_opinion_cells = attrgetter(*opinion_columns)
    blank_cells = (None,) * (len(opinion_columns) - 1)  # those after the aspect

    def generate_review_rows(row_result: RowResult) -> Iterator[list[Any]]:
        row = row_result.row
        input_cells = [row.cells[column] for column in input_column_by_name.values()]
        for column, status, aspect, opinion in list_outcomes(row_result):
            opinion_cells = get_opinion_cells(opinion) if opinion else (aspect, *blank_cells)
            source_cells = [name_by_input_column[column]] if has_follow_ups else []
            yield [row.id, *opinion_cells, status, *source_cells, *input_cells]

    review_rows = map(abbreviate_repeats, map(generate_review_rows, row_results))
    return schema, chain.from_iterable(review_rows)


def list_outcomes(row_result: RowResult) -> list[Outcome]:
    """Return what each of a review's output rows says. There is always at least one."""
    results = row_result.result_by_column
    outcomes = [
        Outcome(column=column, aspect=opinion.aspect, opinion=opinion, status="ok")
        for column, result in results.items()
        for opinion in result.opinions
    ]
    listed_aspects = {outcome.aspect for outcome in outcomes}
    for column, result in results.items():
        if result.status == "refused":
            outcomes.append(Outcome(column=column, status="refused"))
        for aspect in result.unmentioned_aspects:
            if aspect not in listed_aspects:
                listed_aspects.add(aspect)  # a follow-up must not repeat the row
                outcomes.append(Outcome(column=column, aspect=aspect, status="not_mentioned"))
    return outcomes or [Outcome(column=next(iter(results)), status="no_opinion")]


def name_input_columns(table: Table) -> dict[str, str]:
    """Map output column names to input columns, prefixing reserved names with `input_`."""
    input_columns, text_column = table.columns, table.text_column
    id_column = find_column([name for name in input_columns if name != text_column], ["id"])
    has_standard_text_name = normalize_column_name(text_column) in TEXT_COLUMN_NAMES
    input_column_by_name: dict[str, str] = {}
    for column in input_columns:
        output_name = column
        is_standard_text_column = has_standard_text_name and column == text_column
        if normalize_column_name(column) in _RESERVED_NAMES and not is_standard_text_column:
            while output_name in input_columns or output_name in input_column_by_name:
                output_name = f"input_{output_name}"
        if column != id_column:
            input_column_by_name[output_name] = column
    if not has_standard_text_name:  # `train` must find the text without --text-column
        input_column_by_name["text"] = text_column
    return input_column_by_name
