"""Write the report as an Excel workbook."""

from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from rich.cells import cell_len

from aspectgraph.files import write_atomically
from aspectgraph.report.summary import EXCLUSION_REASONS, ReviewSummary
from aspectgraph.report.wording import Wording, load_translations
from aspectgraph.report.workbook_charts import add_charts
from aspectgraph.report.workbook_sheets import SheetWriter

# Fields of ReviewSummary, in the order of their sheets.
_TABLE_NAMES = (
    "aspects",
    "terms",
    "phrases",
    "changes",
    "trend",
    "rating_costs",
    "products",
    "opinions",
)
_OMITTED_OPINION_COLUMNS = ["opinion", "start", "end"]  # the phrase and the evidence show these
_SHARE_TOTALS = ("with_complaint", "with_praise", "without_opinion")  # of the counted reviews
_OVERVIEW_COLUMN_WIDTHS = (52, 12, 12)
_NOTE_LINE_WIDTH = 68  # in columns of a monospaced font, within _OVERVIEW_COLUMN_WIDTHS
_LINE_HEIGHT_POINTS = 16


def write_workbook(summary: ReviewSummary, path: Path, language: str) -> None:
    """Write `summary` to `path` as an overview with charts, and one sheet per table.

    Args:
        summary: The figures to write.
        path: The .xlsx file to write.
        language: "zh" or "en".
    """
    wording = Wording(summary, language)
    headers = load_translations("workbook.toml", language)
    empty_note_by_table = {
        "changes": wording.describe_change_method(),
        "trend": wording.describe_change_method(),
        "rating_costs": wording.describe_cost_method(),
    }
    if "product" not in summary.column_by_field:
        empty_note_by_table["products"] = wording.messages["no_product_column"]
    with write_atomically(path) as temporary_path:
        options = {"constant_memory": True, "tmpdir": temporary_path.parent, "use_zip64": True}
        with xlsxwriter.Workbook(temporary_path, options) as workbook:
            overview_sheet = workbook.add_worksheet(headers["overview_sheet"])
            _write_overview(workbook, overview_sheet, summary, wording)
            writer = SheetWriter(workbook, headers)
            for name in _TABLE_NAMES:
                table = _translate_values(_select_table(summary, name), wording, headers)
                writer.write_table(headers[f"{name}_sheet"], table, empty_note_by_table.get(name))
            add_charts(workbook, overview_sheet, summary, wording, headers)


def _select_table(summary: ReviewSummary, name: str) -> pd.DataFrame:
    if name != "opinions":
        return getattr(summary, name)
    opinions = summary.opinions.drop(columns=_OMITTED_OPINION_COLUMNS)
    opinions = opinions.merge(summary.reviews[["review_number", "text"]])
    return opinions if opinions.empty else opinions.dropna(axis="columns", how="all")


def _translate_values(
    table: pd.DataFrame, wording: Wording, headers: dict[str, str]
) -> pd.DataFrame:
    translator_by_column: dict[str, Any] = {
        "aspect": wording.format_aspect,
        "polarity": wording.messages,
        "verdict": wording.messages,
        "is_small": {True: headers["yes"], False: headers["no"]},
    }
    return table.assign(
        **{
            column: table[column].map(translator)
            for column, translator in translator_by_column.items()
            if column in table
        }
    )


def _write_overview(workbook: Any, sheet: Any, summary: ReviewSummary, wording: Wording) -> None:
    messages = wording.messages
    for column_index, width in enumerate(_OVERVIEW_COLUMN_WIDTHS):
        sheet.set_column(column_index, column_index, width)
    sheet.hide_gridlines(2)  # on the screen and on paper
    sheet.fit_to_pages(1, 1)
    sheet.write_string(
        0, 0, messages["title"], workbook.add_format({"bold": True, "font_size": 16})
    )
    finding_format = workbook.add_format({"bold": True, "text_wrap": True, "valign": "top"})
    note_format = workbook.add_format({"font_color": "#555555", "text_wrap": True, "valign": "top"})
    row_index = _write_paragraphs(sheet, 1, [summary.source_name], note_format)
    row_index = _write_paragraphs(sheet, row_index, wording.list_findings(), finding_format)
    row_index = _write_totals(workbook, sheet, row_index + 1, summary, messages)
    notes = [
        *wording.list_notices(),
        *wording.list_input_notes(),
        wording.describe_change_method(),
        wording.describe_cost_method(),
        messages["no_product_column" if summary.products.empty else "products_note"],
        wording.describe_model(),
    ]
    _write_paragraphs(sheet, row_index + 1, notes, note_format)


def _write_totals(
    workbook: Any, sheet: Any, row_index: int, summary: ReviewSummary, messages: dict[str, str]
) -> int:
    """Write the rows of the totals from `row_index` on, and return the next row's index."""
    totals = summary.overview.iloc[0]
    count_format = workbook.add_format({"num_format": "#,##0"})
    percent_format = workbook.add_format({"num_format": "0.0%"})
    for name, count in totals.items():
        is_part = name in (*EXCLUSION_REASONS, *_SHARE_TOTALS)
        label_format = workbook.add_format({"bold": not is_part, "indent": int(is_part)})
        label = messages["counted_reviews" if name == "reviews" else str(name)]
        sheet.write_string(row_index, 0, label, label_format)
        sheet.write_number(row_index, 1, count, count_format)
        if name in _SHARE_TOTALS and totals["reviews"]:
            sheet.write_number(row_index, 2, count / totals["reviews"], percent_format)
        row_index += 1
    return row_index


def _write_paragraphs(sheet: Any, row_index: int, paragraphs: list[str], cell_format: Any) -> int:
    """Write one merged row per paragraph from `row_index` on, and return the next row's index."""
    for paragraph in paragraphs:
        # Excel does not fit the height of a merged row to its text.
        line_count = 1 + cell_len(paragraph) // _NOTE_LINE_WIDTH
        sheet.set_row(row_index, _LINE_HEIGHT_POINTS * line_count)
        sheet.merge_range(
            row_index, 0, row_index, len(_OVERVIEW_COLUMN_WIDTHS) - 1, "", cell_format
        )
        sheet.write_string(row_index, 0, paragraph, cell_format)
        row_index += 1
    return row_index
