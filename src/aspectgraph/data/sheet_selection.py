"""Choose which sheets of a file hold reviews."""

import logging
import re
from collections.abc import Sequence

from aspectgraph.data.cell_kinds import (
    has_values,
    is_prose,
    is_sentence,
    is_value,
)
from aspectgraph.data.column_names import is_prediction_header, normalize_column_name
from aspectgraph.data.format_detection import Sheet
from aspectgraph.data.header_detection import (
    count_known_names,
    get_column_cells,
    is_text_column_name,
    is_title_row,
)
from aspectgraph.data.prediction_cells import CHOICES_SHEET_TITLE
from aspectgraph.data.sheet_layout import (
    SheetLayout,
    find_layout,
    reject_uncached_formulas,
    take_sample,
)
from aspectgraph.data.text_column_detection import (
    CellsByColumn,
    find_text_candidates,
    has_free_text,
    has_sentences,
)
from aspectgraph.errors import UserError

logger = logging.getLogger(__name__)

_SHEET_OPTION = "--sheet (data.sheets)"
_FRONT_MATTER_PATTERN = re.compile(
    r".{0,4}(?:目[录錄]|封面|[说說]明|索引|须知|首[页頁]|概[览况])"
    r"|(?:table of )?contents|cover|index|read ?me|notes|about|overview",
    re.IGNORECASE,
)
# Unlike front matter, a sheet with such a title can also be a collection of reviews.
_SUMMARY_TITLE_PATTERN = re.compile("汇总|统计|词频|summary", re.IGNORECASE)
_MAX_COVER_SENTENCES = 2
_CONTENTS_COLUMN_NAMES = ("内容", "內容", "content")  # of reviews, but also of a table of contents
_MAX_FRONT_MATTER_SENTENCES = 20


def find_layouts(
    sheets: Sequence[Sheet], text_column: str | None, sheet_titles: Sequence[str]
) -> list[SheetLayout]:
    """Return the layout of each of a file's `sheets` that is to be read, and log the others.

    Without `sheet_titles`, these are the one sheet with reviews and the sheets that continue it.

    Raises:
        UserError: A sheet, its header or its text column is missing or ambiguous.
    """
    nonempty_sheets = [sheet for sheet in sheets if sheet.leading_rows]
    if not nonempty_sheets:
        raise UserError(f"{sheets[0].path} is empty")
    if sheet_titles and sheets[0].title is not None:
        selected_sheets = [_get_sheet(nonempty_sheets, title) for title in sheet_titles]
    else:
        selected_sheets = _select_sheets(nonempty_sheets, text_column)
    layouts: list[SheetLayout] = []
    for sheet in selected_sheets:
        if layouts and _continues_table(sheet, layouts[-1]):
            layouts.append(layouts[-1]._replace(sheet=sheet, header_line_number=0))
        else:
            layouts.append(find_layout(sheet, text_column))
        reject_uncached_formulas(layouts[-1], text_column)
    for sheet in nonempty_sheets:
        if sheet not in selected_sheets and sheet.title != CHOICES_SHEET_TITLE:
            logger.info("skipped %s%s", sheet.name, "" if sheet.is_visible else ", which is hidden")
    return layouts


def _get_sheet(sheets: Sequence[Sheet], title: str) -> Sheet:
    for sheet in sheets:
        if sheet.title == title:
            return sheet
    raise UserError(f"{sheets[0].path} has no sheet {title}; found {_join_titles(sheets)}")


def _select_sheets(sheets: Sequence[Sheet], text_column: str | None) -> list[Sheet]:
    visible_sheets = [sheet for sheet in sheets if sheet.is_visible] or list(sheets)
    first_row = visible_sheets[0].leading_rows[0]
    if len(visible_sheets) == 1 or is_prediction_header(first_row.cells):
        # `predict` continues on another sheet when one is full.
        return [sheet for sheet in visible_sheets if sheet.leading_rows[0] == first_row]
    titles = {sheet.title for sheet in sheets}
    data_sheets = [
        sheet for sheet in visible_sheets if not _is_front_matter(sheet, titles, text_column)
    ] or visible_sheets
    review_sheets = [sheet for sheet in data_sheets if _find_candidates(sheet, text_column)]
    headerless_sheets = [sheet for sheet in data_sheets if not _has_header(sheet, text_column)]
    if not review_sheets:  # the error for this sheet names the cause
        return [next((s for s in data_sheets if s not in headerless_sheets), data_sheets[0])]

    first_sheet, *other_sheets = review_sheets
    layout = find_layout(first_sheet, text_column)
    selected_sheets = [first_sheet]
    for sheet in headerless_sheets:
        is_later = data_sheets.index(sheet) > data_sheets.index(first_sheet)
        if is_later and _continues_table(sheet, layout):
            (selected_sheets if _has_review_evidence(sheet, layout) else other_sheets).append(sheet)
        elif _may_have_reviews(sheet):
            other_sheets.append(sheet)
    if other_sheets:
        conflicting_sheets = [s for s in data_sheets if s in selected_sheets + other_sheets]
        raise UserError(
            f"{first_sheet.path} has reviews on several sheets: "
            f"{_join_titles(conflicting_sheets)}. Set {_SHEET_OPTION} for each to read"
        )
    return selected_sheets


def _is_front_matter(sheet: Sheet, titles: set[str | None], text_column: str | None) -> bool:
    """Return whether `sheet` is a cover, a summary or a list of the other sheets."""
    rows = sheet.leading_rows
    cells = [cell for row in rows for cell in row.cells if cell]
    sentence_count = sum(map(is_sentence, cells))
    has_reviews = sentence_count > _MAX_FRONT_MATTER_SENTENCES or any(
        (text_column or is_text_column_name(column))
        and normalize_column_name(column) not in _CONTENTS_COLUMN_NAMES
        and has_free_text(column_cells)
        for column, column_cells in _find_candidates(sheet, text_column).items()
    )
    is_cover = (
        len(cells) == len(rows)  # one column
        and sentence_count <= _MAX_COVER_SENTENCES
        and is_title_row(rows[0])
        and not _has_header(sheet, text_column)
    )
    is_summary = _SUMMARY_TITLE_PATTERN.search(sheet.title or "") and not sentence_count
    is_contents = titles - {sheet.title} <= {cell for row in rows[1:] for cell in row.cells}
    has_title = _FRONT_MATTER_PATTERN.fullmatch(sheet.title or "")
    return any([is_cover, is_summary, is_contents, has_title]) and not has_reviews


def _find_candidates(sheet: Sheet, text_column: str | None) -> CellsByColumn:
    """Return a sample of each column that may hold the reviews and has rows."""
    sample = take_sample(sheet, text_column)
    cells_by_column = sample.cells_by_column if sample else {}
    return {
        column: cells_by_column[column]
        for column in find_text_candidates(cells_by_column, text_column)
        if cells_by_column[column]
    }


def _has_header(sheet: Sheet, text_column: str | None) -> bool:
    first_cells = sheet.leading_rows[0].cells
    has_only_names = count_known_names(first_cells) == len(first_cells) > 1
    return has_only_names or take_sample(sheet, text_column) is not None


def _has_review_evidence(sheet: Sheet, layout: SheetLayout) -> bool:
    """Return whether a sheet that fits `layout` is more than a list of keywords or of ratings."""
    columns = _get_columns(sheet)
    texts = columns[layout.columns.index(layout.text_columns[0])]
    return has_free_text(texts) or (any(map(is_prose, texts)) and any(map(has_values, columns)))


def _may_have_reviews(sheet: Sheet) -> bool:
    """Return whether a sheet without a header has sentences, or phrases next to values."""
    columns = _get_columns(sheet)
    return any(map(has_sentences, columns)) or (
        any(map(has_free_text, columns)) and any(map(has_values, columns))
    )


def _get_columns(sheet: Sheet) -> list[list[str]]:
    rows = sheet.leading_rows
    return [get_column_cells(rows, index) for index in range(len(rows[0].cells))]


def _continues_table(sheet: Sheet, layout: SheetLayout) -> bool:
    """Return whether `sheet` has no header, and the same kind of cell in each column."""
    rows = sheet.leading_rows
    text_index = layout.columns.index(layout.text_columns[0])
    if _has_header(sheet, None) or not text_index < len(rows[0].cells) <= len(layout.columns):
        return False
    earlier_rows = [
        row for row in layout.sheet.leading_rows if row.line_number > layout.header_line_number
    ]
    has_text = any(cell and not is_value(cell) for cell in get_column_cells(rows, text_index))
    return has_text and all(
        _have_same_kind(get_column_cells(earlier_rows, index), cells)
        for index, cells in enumerate(_get_columns(sheet))
    )


def _have_same_kind(earlier_cells: list[str], cells: list[str]) -> bool:
    """Return whether `cells` can continue a column. User names can be both values and prose."""
    if not any(earlier_cells):
        return True
    if has_values(earlier_cells):
        return not cells[0] or is_value(cells[0])
    return any(map(is_value, earlier_cells)) or not has_values(cells)


def _join_titles(sheets: Sequence[Sheet]) -> str:
    return ", ".join(str(sheet.title) for sheet in sheets)
