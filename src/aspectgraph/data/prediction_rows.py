"""The columns that `predict` adds to its input, and the reviews of a table that has them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from aspectgraph.data.file_readers import RawRow
from aspectgraph.data.tables import SOURCE_COLUMN, Row, Table

# These map fields of `Opinion` to column types.
BASE_COLUMNS = {
    "aspect": pa.string(),
    "polarity": pa.string(),
    "confidence": pa.float64(),
    "p_negative": pa.float64(),
    "p_neutral": pa.float64(),
    "p_positive": pa.float64(),
    "evidence": pa.string(),
    "start": pa.int64(),
    "end": pa.int64(),
}
SPAN_COLUMNS = {
    "term": pa.string(),
    "term_start": pa.int64(),
    "term_end": pa.int64(),
    "opinion": pa.string(),
    "opinion_start": pa.int64(),
    "opinion_end": pa.int64(),
}
PROBABILITY_COLUMNS = {"p_aspect": pa.float64()}
PREDICTION_COLUMNS = (*BASE_COLUMNS, *SPAN_COLUMNS, *PROBABILITY_COLUMNS, "status", SOURCE_COLUMN)


def get_review_key(table: Table, row: Row) -> tuple[str, ...]:
    """Return what the rows of one review share. An id alone, such as an order's, may repeat."""
    texts = (row.cells[column] for column in table.text_columns)
    return (row.id if table.id_column else "", *texts)


def select_input_rows(table: Table, label_columns: Sequence[str] = ()) -> Table:
    """Return a prediction table's input: each review once, without the predicted columns.

    Another table is reduced likewise if it has `label_columns`, and is otherwise unchanged.
    """
    dropped_columns = PREDICTION_COLUMNS if table.is_prediction_table else label_columns
    if not dropped_columns:
        return table
    columns = [column for column in table.columns if column not in dropped_columns]

    def read_review_rows() -> Iterator[RawRow]:
        key_hashes = set()  # a user may have sorted a review's rows apart
        for row in table.iter_rows():
            if (key_hash := hash(get_review_key(table, row))) not in key_hashes:
                key_hashes.add(key_hash)
                yield RawRow(row.line_number, [row.cells[column] for column in columns])

    return replace(table, columns=columns, read_data_rows=read_review_rows)
