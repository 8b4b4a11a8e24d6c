"""Find where the header and the text columns of a sheet are."""

from typing import NamedTuple

from aspectgraph.data.format_detection import Sheet, wrap_read_errors
from aspectgraph.data.header_detection import (
    build_column_names,
    find_header_index,
    get_column_cells,
    is_text_column_name,
    merge_header_rows,
)
from aspectgraph.data.text_column_detection import (
    CellsByColumn,
    find_follow_up_columns,
    resolve_text_column,
)
from aspectgraph.data.workbook_reader import find_uncached_formulas
from aspectgraph.errors import UserError

_TEXT_COLUMN_OPTION = "--text-column (data.text_column)"


class SheetLayout(NamedTuple):
    sheet: Sheet
    header: list[str]  # as it appears in the file
    header_line_number: int  # 0 if the header is not in this sheet
    columns: list[str]
    text_columns: list[str]  # the review, then any follow-up reviews


class SheetSample(NamedTuple):
    """A sheet's header and its first data rows."""

    sheet: Sheet
    header: list[str]
    header_line_number: int
    cells_by_column: CellsByColumn


def take_sample(sheet: Sheet, text_column: str | None) -> SheetSample | None:
    """Return the header and the first cells of each column, or None without a header."""
    header_index = find_header_index(sheet.leading_rows, text_column)
    if header_index is None and text_column:  # an error can still list the actual columns
        header_index = find_header_index(sheet.leading_rows, None)
    if header_index is None:
        return None
    header, *rows = sheet.leading_rows[header_index:]
    columns = build_column_names(merge_header_rows(sheet.leading_rows, header_index))
    cells_by_column = {
        column: get_column_cells(rows, index) for index, column in enumerate(columns)
    }
    return SheetSample(
        sheet=sheet,
        header=header.cells,
        header_line_number=header.line_number,
        cells_by_column=cells_by_column,
    )


def find_layout(sheet: Sheet, text_column: str | None) -> SheetLayout:
    """Return the layout of `sheet`, or raise a UserError if it is missing or ambiguous."""
    sample = take_sample(sheet, text_column)
    if sample is None:  # the first row may be data, so the message must not quote it
        raise UserError(
            f"{sheet.name} has no header row with a column named "
            f"{text_column or 'text, review, content or 评论'}. Add a header, set "
            f"{_TEXT_COLUMN_OPTION} to the name in it, or save one review per line as .txt"
        )
    review_column = resolve_text_column(
        sheet.name, sample.cells_by_column, text_column, _TEXT_COLUMN_OPTION
    )
    follow_up_columns = find_follow_up_columns(sample.cells_by_column, review_column)
    return SheetLayout(
        sheet=sheet,
        header=sample.header,
        header_line_number=sample.header_line_number,
        columns=list(sample.cells_by_column),
        text_columns=[review_column, *follow_up_columns],
    )


def reject_uncached_formulas(layout: SheetLayout, text_column: str | None) -> None:
    """Raise a UserError if a column that may hold reviews has a formula without a result."""
    sheet = layout.sheet
    if sheet.title is None:
        return
    with wrap_read_errors(sheet.path):
        reference_by_index = find_uncached_formulas(
            sheet.path, sheet.title, layout.header_line_number
        )
    for index, column in enumerate(layout.columns):
        # Such a column reads as blank, so another may have been detected in its stead.
        is_text = column in layout.text_columns or (not text_column and is_text_column_name(column))
        if is_text and index in reference_by_index:
            raise UserError(
                f"{sheet.name}, cell {reference_by_index[index]}: the formula has no saved "
                "result. Open the workbook in Excel and save it again"
            )
