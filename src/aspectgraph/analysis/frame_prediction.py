"""Predict a DataFrame or a file, and return the prediction table as a DataFrame."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from aspectgraph.analysis.output_table import build_output_table, list_outcomes, name_input_columns
from aspectgraph.analysis.table_prediction import predict_table
from aspectgraph.data.table_loader import open_table
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError

if TYPE_CHECKING:
    from aspectgraph.analysis.analyzer import Analyzer

_DTYPE_BY_TYPE = {pa.string(): "str", pa.float64(): "float64", pa.int64(): "Int64"}


def predict_frame(
    analyzer: Analyzer,
    reviews: pd.DataFrame | str | os.PathLike[str],
    aspects: Sequence[str] | None,
    text_column: str | None,
    assume_mentioned: bool,
) -> pd.DataFrame:
    """Implement `Analyzer.predict_frame`."""
    if isinstance(reviews, pd.DataFrame):
        table = Table.from_dataframe(reviews, text_column)
    elif isinstance(reviews, str | os.PathLike):
        table = open_table(Path(reviews), text_column)
    else:
        raise UserError(f"reviews must be a DataFrame or a path, got {type(reviews).__name__}")
    prediction = predict_table(analyzer, table, aspects, assume_mentioned=assume_mentioned)
    row_results = list(prediction.row_results)
    schema, rows = build_output_table(prediction.table, row_results, analyzer.metadata.task)
    frame = pd.DataFrame(rows, columns=schema.names, dtype=object).astype(
        {field.name: _DTYPE_BY_TYPE[field.type] for field in schema}
    )
    if not isinstance(reviews, pd.DataFrame):
        return frame

    positions = [
        row_result.row.line_number - 1
        for row_result in row_results
        for _ in list_outcomes(row_result)
    ]
    input_rows = reviews.iloc[positions].set_axis(table.columns, axis="columns")
    frame["id"] = input_rows[table.id_column].array if table.id_column else input_rows.index
    for name, column in name_input_columns(prediction.table).items():
        if column not in table.text_columns:
            frame[name] = input_rows[column].array
    return frame
