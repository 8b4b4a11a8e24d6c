"""Write a DataFrame as a formatted sheet. Text is never evaluated as a formula or a link."""

from typing import Any

import pandas as pd
from rich.cells import cell_len

_MAX_DATA_ROWS = 1_048_575  # Excel's limit, below the header
_WIDTH_SAMPLE_ROWS = 200
_MAX_COLUMN_WIDTH = 60
_NUMBER_COLUMN_WIDTH = 12
_FILTER_BUTTON_WIDTH = 5
_PERCENT_FORMAT = "0.0%"
_NUMBER_FORMAT_BY_COLUMN = {
    "adjusted_p_value": "0.0000",
    "confidence": _PERCENT_FORMAT,
    "difference": "+0.0%;-0.0%;0.0%",
    "rating": "General",
    "review_number": "0",
}


class SheetWriter:
    """Adds sheets to `workbook`. `headers` maps the DataFrames' columns to their display names."""

    def __init__(self, workbook: Any, headers: dict[str, str]) -> None:
        self._workbook = workbook
        self._headers = headers
        header_style = {"bold": True, "bg_color": "#ececec"}
        self._text_header_format = workbook.add_format(header_style)
        # The indent keeps the header clear of its filter button.
        self._number_header_format = workbook.add_format(
            header_style | {"align": "right", "indent": 2}
        )

    def write_table(self, sheet_name: str, table: pd.DataFrame, empty_note: str | None) -> None:
        """Write `table`, on several sheets if necessary. If it is empty, write `empty_note`."""
        for start in range(0, max(1, len(table)), _MAX_DATA_ROWS):
            suffix = f" {1 + start // _MAX_DATA_ROWS}" if start else ""
            sheet = self._workbook.add_worksheet(sheet_name + suffix)
            rows = table.iloc[start : start + _MAX_DATA_ROWS]
            self._write_header(sheet, rows)
            self._write_rows(sheet, rows)
            if table.empty and empty_note:
                sheet.write_string(1, 0, empty_note)

    def _write_header(self, sheet: Any, table: pd.DataFrame) -> None:
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
        sheet.repeat_rows(0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        for column_index, column in enumerate(table.columns):
            header = self._headers[column]
            width = max(cell_len(header) + _FILTER_BUTTON_WIDTH, _measure_width(table[column]))
            sheet.set_column(column_index, column_index, width)
            is_text = pd.api.types.is_string_dtype(table[column].dtype)
            header_format = self._text_header_format if is_text else self._number_header_format
            sheet.write_string(0, column_index, header, header_format)

    def _write_rows(self, sheet: Any, table: pd.DataFrame) -> None:
        cell_writers = [self._select_cell_writer(sheet, table[column]) for column in table.columns]
        columns = [table[column].to_numpy(object, na_value="") for column in table.columns]
        for row_index, row in enumerate(zip(*columns, strict=True), 1):
            for column_index, value in enumerate(row):
                if value != "":
                    write_cell, cell_format = cell_writers[column_index]
                    write_cell(row_index, column_index, value, cell_format)

    def _select_cell_writer(self, sheet: Any, values: pd.Series) -> tuple[Any, Any]:
        """Return the sheet's method for the type of `values`, and their cell format."""
        if pd.api.types.is_datetime64_dtype(values):
            write_cell, number_format = sheet.write_datetime, "yyyy-mm-dd"
        elif pd.api.types.is_numeric_dtype(values):
            write_cell, number_format = sheet.write_number, _select_number_format(values)
        else:
            write_cell, number_format = sheet.write_string, "@"
        return write_cell, self._workbook.add_format({"num_format": number_format})


def _select_number_format(values: pd.Series) -> str:
    column = str(values.name)
    if column in _NUMBER_FORMAT_BY_COLUMN:
        return _NUMBER_FORMAT_BY_COLUMN[column]
    if "rate" in column.split("_"):
        return _PERCENT_FORMAT
    return "#,##0" if pd.api.types.is_integer_dtype(values) else "0.000"


def _measure_width(values: pd.Series) -> int:
    if not pd.api.types.is_string_dtype(values.dtype):
        return _NUMBER_COLUMN_WIDTH
    widths = values.head(_WIDTH_SAMPLE_ROWS).dropna().map(cell_len)
    return min(_MAX_COLUMN_WIDTH, max(widths, default=0) + 2)
