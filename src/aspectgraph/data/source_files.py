"""The tables of a data source in memory, with the parsing that wide and long formats share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from aspectgraph.data.column_names import SPLIT_COLUMN_NAMES
from aspectgraph.data.label_parsing import LABEL_EXAMPLES, normalize_cell, parse_label
from aspectgraph.data.splits import SPLIT_BY_ALIAS
from aspectgraph.data.tables import Row, Table
from aspectgraph.schema import Review


class SourceFile(NamedTuple):
    """One table of a data source, with all of its rows loaded."""

    table: Table
    rows: list[Row]
    split: str | None  # from the file name; overrides a split column

    @classmethod
    def from_table(cls, table: Table, split: str | None = None) -> Self:
        return cls(table=table, rows=list(table.iter_rows()), split=split)

    def iter_unlabelled_reviews(self) -> Iterator[tuple[Row, Review]]:
        """Yield each row with its review, which has no annotations yet."""
        split_column = self.table.find_column(SPLIT_COLUMN_NAMES)
        for row in self.rows:
            split = self.split
            if split is None and split_column:
                split = self._parse_split(row, split_column)
            yield row, Review(id=row.id, text=row.text, split=split)

    def _parse_split(self, row: Row, split_column: str) -> str | None:
        alias = row.cells[split_column].strip()
        if not alias:
            return None
        if alias.lower() not in SPLIT_BY_ALIAS:
            message = f"{split_column} is {alias!r}; expected train, dev or test"
            raise self.table.build_error(row.line_number, message)
        return SPLIT_BY_ALIAS[alias.lower()]


def require_label(table: Table, row: Row, column: str, zero_class: str) -> str:
    """Return the class name in `row`'s `column`, or raise a UserError if it is not a label."""
    cell = row.cells[column]
    class_name = parse_label(cell, zero_class)
    if class_name is None:
        raise table.build_error(row.line_number, f"{column} is {cell!r}; expected {LABEL_EXAMPLES}")
    return class_name


def count_column_values(source_files: Sequence[SourceFile]) -> dict[str, Counter[str]]:
    """Count the normalized values of each column except the text column, over all files."""
    value_counts_by_column: dict[str, Counter[str]] = defaultdict(Counter)
    for source_file in source_files:
        for column in source_file.table.columns:
            if column != source_file.table.text_column:
                values = (normalize_cell(row.cells[column]) for row in source_file.rows)
                value_counts_by_column[column].update(values)
    return value_counts_by_column
