"""Open files of reviews as a table."""

import logging
from collections.abc import Sequence
from pathlib import Path

from aspectgraph.data.format_detection import open_sheets
from aspectgraph.data.prediction_cells import (
    CHOICES_SHEET_TITLE,
)
from aspectgraph.data.row_validation import RowReader
from aspectgraph.data.sheet_layout import SheetLayout
from aspectgraph.data.sheet_selection import find_layouts
from aspectgraph.data.table_concatenation import concatenate_tables
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError

logger = logging.getLogger(__name__)


def open_table(
    path: Path,
    text_column: str | None = None,
    encoding: str | None = None,
    sheet_titles: Sequence[str] = (),
) -> Table:
    """Return the table in a file or in a directory of Parquet files. See `open_tables`."""
    return open_tables([path], text_column, encoding, sheet_titles)


def open_tables(
    paths: Sequence[Path],
    text_column: str | None = None,
    encoding: str | None = None,
    sheet_titles: Sequence[str] = (),
) -> Table:
    """Return the reviews of `paths` as one table, and log each sheet and column that is read.

    Args:
        paths: Files, or directories of Parquet files.
        text_column: The column with the reviews. By default it is detected.
        encoding: That of text files. By default it is detected.
        sheet_titles: The sheets to read in each workbook. By default they are detected.

    Raises:
        UserError: A file is unreadable or empty, or its reviews cannot be located for certain.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError(f"a file is given twice: {', '.join(map(str, paths))}")
    tables = []
    for path in paths:
        sheets = open_sheets(path, text_column, encoding)
        # A CSV file keeps its escapes when it is saved as a workbook.
        is_written_workbook = any(sheet.title == CHOICES_SHEET_TITLE for sheet in sheets)
        for layout in find_layouts(sheets, text_column, sheet_titles):
            has_escapes = layout.sheet.is_spreadsheet
            table = _build_table(layout)
            tables.append(table.restore_predicted_cells(has_escapes and not is_written_workbook))
    return tables[0] if len(tables) == 1 else concatenate_tables(tables, adds_source=len(paths) > 1)


def _build_table(layout: SheetLayout) -> Table:
    sheet = layout.sheet
    if sheet.leading_rows[0].line_number < layout.header_line_number:
        logger.info("skipped %s, above line %d: titles", sheet.name, layout.header_line_number)
    logger.info(
        "reading %s: column %s", sheet.name, ", then follow-ups in ".join(layout.text_columns)
    )
    return Table(
        name=sheet.name,
        columns=layout.columns,
        text_columns=layout.text_columns,
        read_data_rows=RowReader(layout),
        has_generated_term_columns=sheet.has_generated_term_columns,
        has_separate_term_labels=sheet.has_separate_term_labels,
    )
