"""A table of reviews with named columns, read from files, a DataFrame or a list of texts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from aspectgraph.data.column_names import ID_COLUMN_NAMES, find_column, is_prediction_header
from aspectgraph.data.file_readers import RawRow, format_cell
from aspectgraph.data.header_detection import build_column_names, get_column_cells
from aspectgraph.data.prediction_cells import (
    expand_references,
    has_shifted_offsets,
    unescape_formula,
)
from aspectgraph.data.text_column_detection import find_follow_up_columns, resolve_text_column
from aspectgraph.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


SOURCE_COLUMN = "source_column"  # in a prediction table: the column that a row's offsets refer to
PREDICTED_POLARITY_COLUMN = "predicted_polarity"  # identifies the table of `evaluate --errors`
_DATAFRAME_SAMPLE_SIZE = 300


class Row(NamedTuple):
    line_number: int  # from 1; the row number if the source has no lines
    id: str  # the id column's value or, without such a column, the row index
    text: str  # the review; in a prediction table, the text that the row's offsets refer to
    cells: dict[str, str]  # by column name


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """Rows of string cells that can be iterated repeatedly. A file is streamed on each iteration.

    Attributes:
        name: The file's path or a description of an in-memory source, for messages.
        columns: The unique column names.
        text_columns: The column that contains the reviews, then those of follow-up reviews.
        read_data_rows: Returns a new iterable of the rows that contain reviews.
        has_generated_term_columns: Whether the reader generated the columns after the text
            column, with one row per annotation. True for SemEval XML and `$T$` files.
        has_separate_term_labels: Whether terms and categories may be annotated independently of
            each other, as in SemEval 2014 XML.
    """

    name: str
    columns: list[str]
    text_columns: list[str]
    read_data_rows: Callable[[], Iterable[RawRow]] = field(repr=False)
    has_generated_term_columns: bool = False
    has_separate_term_labels: bool = False

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        """Return a table whose only column, `text`, contains `texts`."""
        rows = [
            RawRow(line_number=row_number, cells=[text]) for row_number, text in enumerate(texts, 1)
        ]
        return cls(
            name="the list of texts",
            columns=["text"],
            text_columns=["text"],
            read_data_rows=lambda: rows,
        )

    @classmethod
    def from_dataframe(cls, frame: pd.DataFrame, text_column: str | None = None) -> Self:
        """Return a table with a copy of `frame`'s columns and all its rows. The index is ignored.

        Cells are converted as for a Parquet file, so missing values are blank. By default
        `text_column` is detected as in a file.
        """
        name = "the DataFrame"
        columns = build_column_names([str(label) for label in frame.columns])
        cells_by_index = [_format_series(series) for _, series in frame.items()]
        rows = [
            RawRow(line_number=row_number, cells=list(cells))
            for row_number, cells in enumerate(zip(*cells_by_index, strict=True), 1)
        ]
        sample = {
            column: get_column_cells(rows[:_DATAFRAME_SAMPLE_SIZE], index)
            for index, column in enumerate(columns)
        }
        review_column = resolve_text_column(name, sample, text_column, "text_column")
        table = cls(
            name=name,
            columns=columns,
            text_columns=[review_column, *find_follow_up_columns(sample, review_column)],
            read_data_rows=lambda: rows,
        )
        return table.restore_predicted_cells(has_escapes=False)

    @property
    def text_column(self) -> str:
        return self.text_columns[0]

    @cached_property
    def id_column(self) -> str | None:
        return self.find_column(ID_COLUMN_NAMES)

    @cached_property
    def is_prediction_table(self) -> bool:
        """Whether this is the output of `predict`, which a user can correct and train on."""
        return is_prediction_header(self.columns)

    def find_column(self, names: Sequence[str]) -> str | None:
        """Return the column that matches the earliest of `names`, excluding the text column."""
        return find_column([column for column in self.columns if column != self.text_column], names)

    def require_column(self, *names: str) -> str:
        """Return the result of `find_column`, or raise a UserError if no column matches."""
        if column := self.find_column(names):
            return column
        raise UserError(f"{self.name} has no column {names[0]}; found {', '.join(self.columns)}")

    def build_error(self, line_number: int, message: str) -> UserError:
        return UserError(f"{self.name}, line {line_number}: {message}")

    def iter_rows(self) -> Iterator[Row]:
        """Yield the rows from the start.

        Raises:
            UserError: A row is malformed, or the table has no rows.
        """
        row_count = 0
        for line_number, cells in self.read_data_rows():
            cell_by_column = dict(zip_longest(self.columns, cells, fillvalue=""))
            yield Row(
                line_number=line_number,
                id=cell_by_column[self.id_column] if self.id_column else str(row_count),
                text=cell_by_column[self.get_source_column(cell_by_column, line_number)],
                cells=cell_by_column,
            )
            row_count += 1
        if row_count == 0:
            raise UserError(f"{self.name} has a header but no reviews")

    def get_source_column(self, cells: dict[str, str], line_number: int) -> str:
        """Return the text column that a row of a prediction table refers to."""
        column = cells.get(SOURCE_COLUMN, "").strip() if self.is_prediction_table else ""
        if column and column not in cells:
            message = f"{SOURCE_COLUMN} is {column!r}; expected {' or '.join(self.text_columns)}"
            raise self.build_error(line_number, message)
        return column or self.text_column

    def count_rows(self) -> int:
        """Return the number of rows. This reads and validates the whole table."""
        return sum(1 for _ in self.iter_rows())

    def drop_term_columns(self) -> Self:
        """Return a table with one row per review and no generated term columns.

        A table without generated term columns is returned unchanged.
        """
        if not self.has_generated_term_columns:
            return self
        column_count = self.columns.index(self.text_column) + 1  # the id, if any, and the text

        def read_review_rows() -> Iterator[RawRow]:
            for cells, rows in groupby(self.read_data_rows(), lambda row: row.cells[:column_count]):
                yield RawRow(line_number=next(rows).line_number, cells=cells)

        return replace(self, columns=self.columns[:column_count], read_data_rows=read_review_rows)

    def restore_predicted_cells(self, has_escapes: bool) -> Self:
        """Reverse the changes that were made to the cells of a prediction or error table.

        Args:
            has_escapes: Whether the format has formula escapes. If not, the table may have been
                converted from CSV, so they are removed if they shift a row's offsets.
        """
        if not self.is_prediction_table and PREDICTED_POLARITY_COLUMN not in self.columns:
            return self

        @cache
        def should_unescape() -> bool:
            return has_escapes or any(
                has_shifted_offsets(row.text, row.cells) for row in self.iter_rows()
            )

        def read_unescaped_rows() -> Iterator[RawRow]:
            for row in self.read_data_rows():
                cells = list(map(unescape_formula, row.cells))
                yield row._replace(cells=cells) if cells != row.cells and should_unescape() else row

        return replace(
            self, read_data_rows=partial(expand_references, self.name, read_unescaped_rows)
        )


def _format_series(series: pd.Series) -> list[str]:
    cells = []
    for value, is_missing in zip(series.tolist(), series.isna(), strict=True):
        python_value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        cells.append("" if is_missing else format_cell(python_value))
    return cells
