"""Find a table's header row, and name its columns."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from aspectgraph.data.cell_kinds import (
    has_values,
    is_prose,
    is_sentence,
    is_value,
    select_nonblank_cells,
)
from aspectgraph.data.column_names import (
    METADATA_COLUMN_PATTERN,
    TEXT_COLUMN_NAMES,
    TEXT_COLUMN_PATTERN,
    UNNAMED_COLUMN_PREFIX,
    find_column,
    normalize_column_name,
)
from aspectgraph.data.file_readers import GENERATED_HEADER_LINE_NUMBER, RawRow

_MAX_HEADER_INDEX = 50  # allows for titles and notes above the header
_LEADING_ROW_COUNT = 300  # the rows whose cells are evidence
_MAX_NAME_LENGTH = 30
_MAX_TITLE_LENGTH = 100
_TITLE_PATTERN = re.compile(
    r"导出|报表|报告|明细|列表|汇总|统计|(?:时间|日期|来源|说明|注)\W|(?:评价|评论|数据|店)表?\W*$"
    r"|export|report|table|^#|^sep=",
    re.IGNORECASE,
)
# Cells such as 匿名用户 and 暂无评分 contain a column name.
_PLACEHOLDER_PREFIXES = ("匿名", "暂无", "未")


def take_leading_rows(rows: Iterable[RawRow]) -> list[RawRow]:
    """Consume and return the first non-empty `rows`: the header, and a sample of the data."""
    return list(islice((row for row in rows if row.cells), _LEADING_ROW_COUNT))


def find_header_index(leading_rows: Sequence[RawRow], text_column: str | None) -> int | None:
    """Return the index of the header, or None if no row is certain to be one.

    Titles, the upper row of a two-level header and data rows can all contain a name such as
    评价, so each row that may be the header is compared with the best one before it.
    """
    if leading_rows and leading_rows[0].line_number == GENERATED_HEADER_LINE_NUMBER:
        return 0
    indices = range(min(len(leading_rows), _MAX_HEADER_INDEX))
    candidates = {
        index for index in indices if _names_text_column(leading_rows, index, text_column)
    }
    candidates.update(islice((i for i in indices if _names_value_column(leading_rows, i)), 1))
    header_index = None
    for index in sorted(candidates):
        if header_index is None or _replaces_header(leading_rows[header_index : index + 1]):
            header_index = index
    return header_index


def merge_header_rows(leading_rows: Sequence[RawRow], header_index: int) -> list[str]:
    """Return the header's cells. In a two-level header, a blank one takes the name above it."""
    cells = leading_rows[header_index].cells
    if header_index == 0 or _follows_blank_line(leading_rows, header_index):
        return cells
    upper_cells = leading_rows[header_index - 1].cells
    if _count_filled_cells(upper_cells) < 2 or any(map(_is_data, upper_cells)):
        return cells
    cell_pairs = zip_longest(cells, upper_cells[: len(cells)], fillvalue="")
    return [cell.strip() or upper_cell for cell, upper_cell in cell_pairs]


def is_text_column_name(name: str) -> bool:
    """Return whether a column with this `name` may hold the reviews."""
    normalized_name = normalize_column_name(name)
    return normalized_name in TEXT_COLUMN_NAMES or bool(
        TEXT_COLUMN_PATTERN.fullmatch(normalized_name)
    )


def count_known_names(cells: Sequence[str]) -> int:
    """Count the distinct `cells` that are common column names."""
    return sum(
        is_text_column_name(cell)
        or bool(METADATA_COLUMN_PATTERN.search(normalize_column_name(cell)))
        for cell in set(cells)
        if _is_name(cell)
    )


def is_title_row(row: RawRow) -> bool:
    """Return whether `row` begins like a title or a note, such as 三月评价 or 导出时间."""
    first_cell = next(iter(select_nonblank_cells(row.cells)), "")
    return bool(_TITLE_PATTERN.search(f"{first_cell[:_MAX_TITLE_LENGTH]} ")) and not is_sentence(
        first_cell
    )


def build_column_names(header_cells: Sequence[str]) -> list[str]:
    """Return unique column names. A blank or repeated name gets its column number as a suffix."""
    stripped_cells = [cell.strip() for cell in header_cells]
    reserved_names = {"", *stripped_cells}
    columns: dict[str, None] = {}
    for column_number, name in enumerate(stripped_cells, 1):
        if not name or name in columns:
            while name in reserved_names or name in columns:
                name = f"{name or UNNAMED_COLUMN_PREFIX}_{column_number}"
        columns[name] = None
    return list(columns)


def get_column_cells(rows: Sequence[RawRow], column_index: int) -> list[str]:
    return [row.cells[column_index] for row in rows if column_index < len(row.cells)]


def _names_text_column(rows: Sequence[RawRow], index: int, text_column: str | None) -> bool:
    """Return whether the row at `index` names a text column and is not a data row."""
    cells = rows[index].cells
    if text_column:
        return find_column(build_column_names(cells), [text_column]) is not None
    if not any(map(is_text_column_name, cells)):
        return False
    if index == 0:  # without a header, the first row can be an id and the review 评价
        return count_known_names(cells) >= 2 or not _is_data(cells[0])
    if _has_reviews(rows[:index], cells) or _repeats_values(rows[index - 1].cells, cells):
        return False
    if count_known_names(cells) >= 2:
        return True
    if _follows_blank_line(rows, index) and not any(
        is_sentence(row.cells[0]) for row in rows[:index]
    ):
        return True
    if (width := _count_filled_cells(cells)) > 1:
        return _count_filled_cells(rows[index - 1].cells) < width
    # In a single column, the review 评价 looks like a header below titles.
    return all(is_title_row(row) for row in rows[:index] if _count_filled_cells(row.cells))


def _names_value_column(rows: Sequence[RawRow], index: int) -> bool:
    """Return whether the row is as wide as the next, and has a name such as 日期 above values."""
    cells, rows_below = rows[index].cells, rows[index + 1 :]
    width = _count_filled_cells(cells)
    if width < 2 or not rows_below or width + 1 < _count_filled_cells(rows_below[0].cells):
        return False
    return not any(map(_is_data, cells)) and any(
        count_known_names([cell])
        and has_values(get_column_cells(rows_below, column_index))
        and not any(map(is_value, get_column_cells(rows[index - 1 : index], column_index)))
        for column_index, cell in enumerate(cells)
    )


def _replaces_header(rows: Sequence[RawRow]) -> bool:
    """Return whether the last of `rows` is more likely to be the header than the first."""
    upper_row, *middle_rows, lower_row = rows
    upper_cells, lower_cells = upper_row.cells, lower_row.cells
    if _has_reviews(middle_rows, upper_cells):
        return False
    # A summary table, or the upper level of a header, has no text below its name 评价.
    is_superseded = (
        lower_cells != upper_cells
        and (count_known_names(lower_cells) >= 2 or _follows_blank_line(rows, len(rows) - 1))
        and any(map(is_text_column_name, lower_cells))
        and not any(map(_is_data, lower_cells))
        and not any(map(is_prose, _get_text_cells(middle_rows, upper_cells)))
    )
    return is_superseded or _score_header(lower_cells) > _score_header(upper_cells)


def _has_reviews(rows: Sequence[RawRow], header_cells: Sequence[str]) -> bool:
    """Return whether a row as wide as the header has a sentence in one of its text columns."""
    min_width = max(2, _count_filled_cells(header_cells))
    data_rows = [
        row
        for row in rows
        if _count_filled_cells(row.cells) >= min_width
        and not is_title_row(row)
        and not count_known_names(row.cells[:1])  # a name and a value, as in a title block
    ]
    return any(map(is_sentence, _get_text_cells(data_rows, header_cells)))


def _get_text_cells(rows: Sequence[RawRow], header_cells: Sequence[str]) -> list[str]:
    return [
        cell
        for column_index, name in enumerate(header_cells)
        if is_text_column_name(name)
        for cell in get_column_cells(rows, column_index)
    ]


def _repeats_values(upper_cells: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether two rows have a number or a date in the same column, as data rows do."""
    return any(all(map(_is_data, pair)) for pair in zip(upper_cells, cells, strict=False))


def _follows_blank_line(rows: Sequence[RawRow], index: int) -> bool:
    previous_row = rows[index - 1]
    line_count = 1 + sum(cell.count("\n") for cell in previous_row.cells)
    has_gap = rows[index].line_number > previous_row.line_number + line_count
    return has_gap or not _count_filled_cells(previous_row.cells)


def _count_filled_cells(cells: Sequence[str]) -> int:
    return len(select_nonblank_cells(cells))


def _is_name(cell: str) -> bool:
    is_placeholder = cell.startswith(_PLACEHOLDER_PREFIXES)
    return len(cell) <= _MAX_NAME_LENGTH and not is_placeholder and not is_sentence(cell)


def _is_data(cell: str) -> bool:
    return is_value(cell) and not cell.strip()[0].isalpha()  # Q1 and x_5 are names


def _score_header(cells: Sequence[str]) -> int:
    distinct_cells = set(select_nonblank_cells(cells))
    data_count = sum(_is_data(cell) or is_sentence(cell) for cell in distinct_cells)
    return 2 * (len(distinct_cells) - 2 * data_count) + count_known_names(cells)
