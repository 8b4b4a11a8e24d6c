"""Stream a table to a CSV, Excel, JSON Lines or Parquet file.

Text cells are written so that a spreadsheet does not evaluate them as formulas.
"""

import csv
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from aspectgraph.data.column_names import TEXT_COLUMN_NAMES, normalize_column_name
from aspectgraph.data.prediction_cells import (
    CHOICES_SHEET_TITLE,
    EXCEL_MAX_CELL_LENGTH,
    escape_formula,
)
from aspectgraph.errors import UserError
from aspectgraph.files import validate_writable, write_atomically, write_parquet

logger = logging.getLogger(__name__)

type Rows = Iterable[Sequence[Any]]
type ChoicesByColumn = Mapping[str, Sequence[str]]

_EXCEL_MAX_ROWS = 1_048_576
_EXCEL_MAX_COLUMNS = 16_384
_SHEET_TITLE = "predictions"
_TEXT_COLUMN_WIDTH = 45
_DEFAULT_COLUMN_WIDTH = 12


def validate_output_path(path: Path, suffixes: Iterable[str], sources: Iterable[Path]) -> None:
    """Raise a UserError unless `path` is writable, has one of `suffixes`, and is not a source."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path}: the output file name should end in {', '.join(suffixes)}")
    if path.is_dir():
        raise UserError(f"{path} is a directory; the output must be a file")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise UserError(f"{path} is the input; choose another name for the output")
    validate_writable(path)


def write_table(path: Path, schema: pa.Schema, rows: Rows, choices: ChoicesByColumn) -> None:
    """Write `rows` atomically, in the format that `path`'s suffix selects.

    `choices` maps column names to the values of their drop-down lists, which only Excel supports.
    """
    write_format = WRITERS[path.suffix.lower()]
    with write_atomically(path) as temporary_path:
        write_format(temporary_path, schema, rows, choices)


def _write_csv(path: Path, schema: pa.Schema, rows: Rows, _choices: ChoicesByColumn) -> None:
    # Without a byte order mark, Excel decodes the file with the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Quoting keeps a text in one cell in locales where Excel splits at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(escape_formula, schema.names))
        writer.writerows(map(escape_formula, row) for row in rows)


def _write_json_lines(path: Path, schema: pa.Schema, rows: Rows, _choices: ChoicesByColumn) -> None:
    with path.open("w", encoding="utf-8") as file:
        for record in _iter_records(schema.names, rows):
            print(json.dumps(record, ensure_ascii=False), file=file)


def _write_parquet(path: Path, schema: pa.Schema, rows: Rows, _choices: ChoicesByColumn) -> None:
    write_parquet(path, schema, _iter_records(schema.names, rows))


def _iter_records(columns: Sequence[str], rows: Rows) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in rows)


def _write_excel(path: Path, schema: pa.Schema, rows: Rows, choices: ChoicesByColumn) -> None:
    """Write `rows`, continuing on another sheet whenever one is full."""
    import xlsxwriter

    if len(schema) > _EXCEL_MAX_COLUMNS:
        raise UserError(
            f"an Excel sheet is limited to {_EXCEL_MAX_COLUMNS:,} columns, got {len(schema):,}: "
            "write .csv or .parquet"
        )
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    # Not a context manager, which would compress the rows even after an error.
    workbook = xlsxwriter.Workbook(path, options)
    # The text format prevents an edited cell from becoming a formula or a number.
    text_format = workbook.add_format({"num_format": "@"})
    header_format = workbook.add_format({"bold": True})

    def add_sheet(title: str) -> Any:
        sheet = workbook.add_worksheet(title)
        _write_excel_header(sheet, schema.names, header_format)
        return sheet

    sheets = [add_sheet(_SHEET_TITLE)]
    for row_count, row in enumerate(rows):
        sheet_index, row_index = divmod(row_count, _EXCEL_MAX_ROWS - 1)
        if sheet_index == len(sheets):
            sheets.append(add_sheet(f"{_SHEET_TITLE} {sheet_index + 1}"))
            logger.warning("an Excel sheet is full: continuing on the sheet %s", sheets[-1].name)
        _write_excel_row(sheets[-1], row_index + 1, row, text_format)
    _add_drop_down_lists(workbook, sheets, schema.names, choices)
    workbook.close()


def _write_excel_header(sheet: Any, columns: Sequence[str], header_format: Any) -> None:
    sheet.freeze_panes(1, 0)
    for column_index, column in enumerate(columns):
        sheet.write_string(0, column_index, column, header_format)
        is_long_text = column == "evidence" or normalize_column_name(column) in TEXT_COLUMN_NAMES
        width = _TEXT_COLUMN_WIDTH if is_long_text else _DEFAULT_COLUMN_WIDTH
        sheet.set_column(column_index, column_index, width)


def _write_excel_row(sheet: Any, row_index: int, row: Sequence[Any], text_format: Any) -> None:
    for column_index, cell in enumerate(row):
        if isinstance(cell, str) and cell:
            if len(cell) > EXCEL_MAX_CELL_LENGTH:
                logger.warning(
                    "review %s is truncated to Excel's limit of %d characters per cell; "
                    "write .csv to keep the full text",
                    row[0],
                    EXCEL_MAX_CELL_LENGTH,
                )
            sheet.write_string(row_index, column_index, cell, text_format)
        elif isinstance(cell, int | float):
            sheet.write_number(row_index, column_index, cell)


def _add_drop_down_lists(
    workbook: Any, sheets: Sequence[Any], columns: Sequence[str], choices: ChoicesByColumn
) -> None:
    """Store the lists on a hidden sheet, because an inline list is limited to 255 characters."""
    from xlsxwriter.utility import xl_range_abs

    choices_sheet = workbook.add_worksheet(CHOICES_SHEET_TITLE)
    choices_sheet.hide()
    nonempty_choices = {column: values for column, values in choices.items() if values}
    for row_index, (column, values) in enumerate(nonempty_choices.items()):
        for value_index, value in enumerate(values):
            choices_sheet.write_string(row_index, value_index, value)
        value_range = xl_range_abs(row_index, 0, row_index, len(values) - 1)
        validation = {
            "validate": "list",
            "source": f"={CHOICES_SHEET_TITLE}!{value_range}",
            "show_error": False,  # allows other values, such as a new aspect
        }
        column_index = columns.index(column)
        for sheet in sheets:
            sheet.data_validation(1, column_index, _EXCEL_MAX_ROWS - 1, column_index, validation)


# The writer for each output suffix.
WRITERS: dict[str, Callable[[Path, pa.Schema, Rows, ChoicesByColumn], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_excel,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
