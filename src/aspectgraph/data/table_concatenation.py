"""Join the tables of several files or sheets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from aspectgraph.data.file_readers import RawRow
from aspectgraph.data.header_detection import build_column_names
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError

_SOURCE_FILE_COLUMN = "source_file"


def concatenate_tables(tables: Sequence[Table], adds_source: bool) -> Table:
    """Join the rows of `tables`. Text and id columns are aligned by role, others by name."""
    first_table = tables[0]
    for table in tables:
        if (table.is_prediction_table, table.has_generated_term_columns) != (
            first_table.is_prediction_table,
            first_table.has_generated_term_columns,
        ):
            raise UserError(f"only one of {first_table.name} and {table.name} has labels")
    text_columns = max((table.text_columns for table in tables), key=len)
    id_column = next((table.id_column for table in tables if table.id_column), None)
    name_mappings = [_align_columns(table, text_columns, id_column) for table in tables]
    columns = list(dict.fromkeys(name for mapping in name_mappings for name in mapping.values()))

    def read_data_rows() -> Iterator[RawRow]:
        row_indices = count()
        for table, name_by_column in zip(tables, name_mappings, strict=True):
            for row in table.iter_rows():
                cell_by_name = {id_column: str(next(row_indices))}  # unless it has its own
                cell_by_name |= {name_by_column[column]: cell for column, cell in row.cells.items()}
                cells = [cell_by_name.get(name, "") for name in columns]
                yield RawRow(row.line_number, [*cells, table.name] if adds_source else cells)

    return replace(
        first_table,
        name=" and ".join(table.name for table in tables),
        columns=build_column_names([*columns, _SOURCE_FILE_COLUMN]) if adds_source else columns,
        text_columns=text_columns,
        read_data_rows=read_data_rows,
    )


def _align_columns(table: Table, text_columns: list[str], id_column: str | None) -> dict[str, str]:
    """Map each column of `table` to its name in a joined table."""
    name_by_role_column = dict(zip(table.text_columns, text_columns, strict=False))
    if table.id_column and id_column:
        name_by_role_column[table.id_column] = id_column
    other_columns = [column for column in table.columns if column not in name_by_role_column]
    unique_names = build_column_names([*text_columns, *other_columns])[len(text_columns) :]
    name_by_column = dict(zip(other_columns, unique_names, strict=True)) | name_by_role_column
    return {column: name_by_column[column] for column in table.columns}
