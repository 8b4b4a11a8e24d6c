"""Choose the columns that hold the reviews, from their names and their cells."""

from collections.abc import Mapping, Sequence

from aspectgraph.data.cell_kinds import (
    compute_fraction,
    is_missing,
    is_nested_json,
    is_phrase,
    is_prose,
    is_reply,
    is_sentence,
    select_nonblank_cells,
)
from aspectgraph.data.column_names import (
    FOLLOW_UP_COLUMN_PATTERN,
    METADATA_COLUMN_PATTERN,
    TEXT_COLUMN_NAMES,
    UNNAMED_COLUMN_PREFIX,
    find_column,
    is_prediction_header,
    normalize_column_name,
)
from aspectgraph.data.header_detection import is_text_column_name
from aspectgraph.errors import UserError

type CellsByColumn = Mapping[str, Sequence[str]]  # a sample of each column

# Real review columns also contain numbers, ratings and unpunctuated phrases.
_MIN_PROSE_FRACTION = 0.25
_MIN_SENTENCE_FRACTION = 0.3
# A column of labels or templates, such as 图文 and 视频, repeats a few values.
_MIN_LABEL_REPEAT_COUNT = 4
_MAX_LABEL_COUNT = 10
_MAX_LISTED_COLUMNS = 30  # in an error message
_MAX_LISTED_NAME_LENGTH = 20


def find_text_candidates(cells_by_column: CellsByColumn, text_column: str | None) -> list[str]:
    """Return the columns with the best evidence of holding the reviews.

    In descending order, that is: the name `text_column`; prose under a standard name; prose
    under a similar name; and sentences under a name that denotes nothing else. A column that has
    the name but no free text remains a candidate together with those that have free text.
    """
    columns = list(cells_by_column)
    if text_column:
        column = text_column if text_column in columns else find_column(columns, [text_column])
        return [column] if column else []
    if is_prediction_header(columns) and (standard_columns := _select_standard_names(columns)):
        return standard_columns  # `predict` writes only one such name
    named_columns = _find_named_candidates(cells_by_column)
    if any(has_free_text(cells_by_column[column]) for column in named_columns):
        return named_columns
    return named_columns + [
        column
        for column, cells in cells_by_column.items()
        if has_free_text(cells)
        and (
            is_text_column_name(column) or (has_sentences(cells) and not _is_metadata_name(column))
        )
    ]


def _find_named_candidates(cells_by_column: CellsByColumn) -> list[str]:
    """Return the columns with the most specific names, of those whose cells may be reviews."""
    columns = [
        column
        for column, cells in cells_by_column.items()
        if is_text_column_name(_strip_number(column))
        and compute_fraction(cells, is_nested_json) < 1
    ]
    if prose_columns := [column for column in columns if _has_prose(cells_by_column[column])]:
        columns = _select_standard_names(prose_columns) or prose_columns
        return [
            column for column in columns if not _is_boilerplate(cells_by_column[column])
        ] or columns
    # A column named `text`, or a blank one, may have its reviews below the sample.
    return [
        column
        for column in columns
        if column == "text"
        or len(cells_by_column) == 1
        or not select_nonblank_cells(cells_by_column[column])
    ]


def resolve_text_column(
    table_name: str, cells_by_column: CellsByColumn, text_column: str | None, option_name: str
) -> str:
    """Return the only candidate. Otherwise an error tells the user to set `option_name`."""
    candidates = find_text_candidates(cells_by_column, text_column)
    if len(candidates) == 1:
        return candidates[0]
    listed_columns = list(cells_by_column)[:_MAX_LISTED_COLUMNS]
    actual_names = ", ".join(repr(column[:_MAX_LISTED_NAME_LENGTH]) for column in listed_columns)
    if candidates:
        problem = f"several text columns: {', '.join(candidates)}"
    elif text_column:
        problem = f"no column named {text_column}; found {actual_names}"
    else:
        problem = f"no column whose name and cells indicate reviews; found {actual_names}"
    raise UserError(
        f"{table_name} has {problem}. Set {option_name} to the column that contains the reviews"
    )


def find_follow_up_columns(cells_by_column: CellsByColumn, text_column: str) -> list[str]:
    """Return the columns of follow-up reviews (追评), unless `text_column` is one of them."""
    named_columns = [column for column in cells_by_column if is_follow_up_name(column)]
    if text_column in named_columns:
        return []
    # Most buyers write no follow-up, so a sample may have none. A flag or a count is no text.
    return [
        column
        for column in named_columns
        if any(map(is_prose, cells_by_column[column]))
        or all(map(is_missing, cells_by_column[column]))
    ]


def is_follow_up_name(name: str) -> bool:
    return bool(FOLLOW_UP_COLUMN_PATTERN.fullmatch(normalize_column_name(_strip_number(name))))


def has_sentences(cells: Sequence[str]) -> bool:
    return compute_fraction(cells, is_sentence) >= _MIN_SENTENCE_FRACTION


def has_free_text(cells: Sequence[str]) -> bool:
    """Return whether a column's `cells` are varied phrases, as most reviews are."""
    return compute_fraction(cells, is_phrase) >= _MIN_PROSE_FRACTION and not _is_boilerplate(cells)


def _has_prose(cells: Sequence[str]) -> bool:
    return compute_fraction(cells, is_prose) >= _MIN_PROSE_FRACTION or any(map(is_sentence, cells))


def _is_boilerplate(cells: Sequence[str]) -> bool:
    """Return whether a column repeats a few values, or holds a seller's replies."""
    nonblank_cells = select_nonblank_cells(cells)
    max_label_count = min(_MAX_LABEL_COUNT, len(nonblank_cells) // _MIN_LABEL_REPEAT_COUNT)
    return len(set(nonblank_cells)) <= max_label_count or compute_fraction(cells, is_reply) > 0.5


def _select_standard_names(columns: list[str]) -> list[str]:
    return [
        column
        for column in columns
        if normalize_column_name(_strip_number(column)) in TEXT_COLUMN_NAMES
    ]


def _is_metadata_name(column: str) -> bool:
    name = normalize_column_name(column).removeprefix(UNNAMED_COLUMN_PREFIX)
    return bool(METADATA_COLUMN_PATTERN.search(name))


def _strip_number(column: str) -> str:
    """Remove the suffix that `build_column_names` gives a repeated name."""
    name, separator, number = column.rpartition("_")
    return name if separator and number.isdecimal() else column
