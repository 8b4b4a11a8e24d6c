"""Parse label cells, and detect which columns of a wide table contain labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache

from aspectgraph.data.catalogue import ASPECT_PREFIXES
from aspectgraph.data.column_names import (
    NON_ASPECT_COLUMN_NAMES,
    UNNAMED_COLUMN_PREFIX,
    normalize_column_name,
)
from aspectgraph.errors import UserError

LABEL_EXAMPLES = "-2, -1, 0, 1, negative, neutral, positive, 负面, 中性, 正面 or a blank"
UNLABELLED_STATUS = "unlabelled"  # in the column `status`: nobody has labelled the review yet

_NORMALIZED_VALUES_BY_CLASS = {
    "negative": ("-1", "negative", "neg", "负面", "负向", "消极", "差评", "負面", "差評"),
    "neutral": ("0", "neutral", "neu", "中性", "中立", "中评", "中評"),
    "positive": ("1", "positive", "pos", "正面", "正向", "积极", "好评", "好評"),
    "absent": ("", "-2", "absent", "notmentioned", "未提及", "未提到"),
}
_CLASS_BY_VALUE = {
    value: class_name
    for class_name, values in _NORMALIZED_VALUES_BY_CLASS.items()
    for value in values
}
_MISSING_VALUES = ("none", "null", "na", "n/a", "#n/a", "nan", "-", "/")
_BINARY_VALUES = {"0", "1"}
_IMPLICIT_TERMS = ("NULL", "null", "_")


class ColumnKind(Enum):
    ASPECT = auto()
    BINARY = auto()  # contains only 0, 1 and blanks, so it is either an aspect or a boolean flag
    OTHER = auto()


@lru_cache(4096)
def normalize_cell(cell: str) -> str:
    """Return the canonical form of a label or an integer: `+1.0` becomes `1`, and `N/A` blank."""
    value = unicodedata.normalize("NFKC", cell).lower()
    value = re.sub(r"[\s_']", "", value).replace("\N{MINUS SIGN}", "-")
    value = re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", value)
    return "" if value in _MISSING_VALUES else value


def parse_label(cell: str, zero_class: str) -> str | None:
    """Return the class name for `cell`, or None if it is not a label. `0` means `zero_class`."""
    value = normalize_cell(cell)
    return zero_class if value == "0" else _CLASS_BY_VALUE.get(value)


def is_implicit_term(words: str) -> bool:
    """Return whether `words` is a dataset's placeholder for an implicit term or opinion."""
    return words in _IMPLICIT_TERMS


def is_same_words(first: str, second: str) -> bool:
    """Return whether two strings differ at most in case and whitespace."""
    return "".join(first.lower().split()) == "".join(second.lower().split())


def resolve_zero_class(label_values: set[str], zero_means: str | None) -> str:
    """Return the class name for the label `0`: the setting `zero_means`, or else neutral.

    Raises:
        UserError: `zero_means` is None, and `label_values` has only 0, 1 and blanks.
    """
    is_ambiguous = "0" in label_values and label_values <= {"", *_BINARY_VALUES}
    if zero_means is None and is_ambiguous:
        raise UserError(
            "the labels are only 0 and 1, so 0 may mean negative, neutral or not mentioned: "
            "set data.zero_means to negative, neutral or absent"
        )
    return zero_means or "neutral"


def classify_column(column: str, value_counts: Counter[str]) -> ColumnKind:
    """Classify a column by its name and the counts of its normalized values."""
    is_excluded_name = normalize_column_name(column) in NON_ASPECT_COLUMN_NAMES
    if is_excluded_name or column.startswith(UNNAMED_COLUMN_PREFIX):
        return ColumnKind.OTHER
    nonblank_values = value_counts.keys() - {""}
    if not nonblank_values:
        return ColumnKind.OTHER
    if nonblank_values <= _BINARY_VALUES:
        return ColumnKind.ASPECT if column.startswith(ASPECT_PREFIXES) else ColumnKind.BINARY
    label_values = nonblank_values & _CLASS_BY_VALUE.keys()
    if label_values <= _BINARY_VALUES:  # such as a column of counts
        return ColumnKind.OTHER
    # A minority of invalid cells are typos, which are reported when the labels are parsed.
    label_count = sum(value_counts[value] for value in label_values)
    nonblank_count = sum(value_counts[value] for value in nonblank_values)
    return ColumnKind.ASPECT if 2 * label_count >= nonblank_count else ColumnKind.OTHER


def detect_aspect_columns(value_counts_by_column: Mapping[str, Counter[str]]) -> list[str]:
    """Return the columns of a wide table that contain labels.

    Raises:
        UserError: Besides the aspect columns, there is a column that may be a boolean flag.
    """
    kind_by_column = {
        column: classify_column(column, value_counts)
        for column, value_counts in value_counts_by_column.items()
    }
    aspect_columns = [
        column for column, kind in kind_by_column.items() if kind is ColumnKind.ASPECT
    ]
    # A flag has at most two distinct values, so a column with 0, 1 and blanks is not a flag.
    possible_flag_columns = [
        column
        for column, kind in kind_by_column.items()
        if kind is ColumnKind.BINARY and len(value_counts_by_column[column]) <= 2
    ]
    if aspect_columns and possible_flag_columns:
        raise UserError(
            f"{', '.join(possible_flag_columns)}: only 0 and 1, so it may be an aspect or a flag. "
            f"List the aspect columns in data.aspects, such as [{','.join(aspect_columns)}]"
        )
    return [column for column, kind in kind_by_column.items() if kind is not ColumnKind.OTHER]
