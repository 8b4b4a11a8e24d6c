"""Find and read a table's date, rating and product columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from aspectgraph.data.column_names import normalize_column_name
from aspectgraph.data.tables import Row, Table
from aspectgraph.errors import UserError
from aspectgraph.report import PERIOD_UNITS
from aspectgraph.report.dates import AmbiguousDateOrderError, parse_dates
from aspectgraph.report.ratings import parse_ratings
from aspectgraph.report.summary import ColumnNotice

_REVIEW = (
    "(?:user)?(?:review|comment|rate|post|publish|评论|评价|点评|初评|首评|发表|发布|評論|評價)"
)
_TIME = "(?:date|time|datetime|timestamp|day|month|日期|时间|時間|月份|季度)"
_PRODUCT = "(?:product|item|goods|商品|产品|宝贝|產品)"
_SHOP = "(?:shop|store|hotel|restaurant|店铺|门店|商家|商户|酒店|餐厅|景点|店)"
_NAME = "(?:name|title|名称|名稱|名|标题)?"
# Per field, patterns for normalized column names, in order of priority. The time of a crawl, of a
# follow-up or of a reply matches none.
_NAME_PATTERNS_BY_FIELD = {
    "date": [
        f"{_REVIEW}(?:ed)?(?:{_TIME}|at|on|于)",
        f"{_TIME}|(?:created?|creation|创建)(?:{_TIME}|at|on)?",
        f"(?:order|purchase|下单|订单|购买|入住|消费){_TIME}",
    ],
    "rating": [
        f"(?:{_REVIEW}|user|overall|个人|用户|商品|总体|综合|总)?"
        "(?:stars?|(?:star)?ratings?|score|评分|評分|星级|星級|打分|分数|星数)"
    ],
    "product": [
        _PRODUCT + _NAME,
        _SHOP + _NAME,
        f"(?:{_PRODUCT}|{_SHOP})(?:id|编号|编码)|asin|spu|型号|页面标题",
        "sku(?:id|name|名称)?|brand|品牌",
    ],
}
_EXPECTED_VALUE_BY_FIELD = {
    "date": "date such as 2026-01-31",
    "rating": "rating such as 5 or 4.5",
    "product": "name",
}
_MIN_READABLE_FRACTION = 0.5  # of a detected column's nonblank cells
_MIN_UNIT_FRACTION = 0.05  # of the dates; a rarer coarse date is treated as missing


class ReviewFields(NamedTuple):
    values: pd.DataFrame  # per row: date, rating and product, which may be missing
    column_by_field: dict[str, str]  # only the fields that were found
    date_unit: str  # the precision of the dates: one of PERIOD_UNITS
    notices: list[ColumnNotice]


def read_review_fields(
    table: Table, rows: Sequence[Row], requested_column_by_field: dict[str, str | None]
) -> ReviewFields:
    """Read each field from its requested column or, without one, from a detected column.

    Raises:
        UserError: A requested column does not exist, or has no readable value.
    """
    values = pd.DataFrame(index=pd.RangeIndex(len(rows)))
    column_by_field: dict[str, str] = {}
    notices: list[ColumnNotice] = []
    for field, requested_column in requested_column_by_field.items():
        if requested_column:
            column = _require_input_column(table, requested_column)
            selection = column, _read_requested_column(field, column, _get_cells(rows, column))
        elif detection := _detect_column(table, rows, field, notices):
            selection = detection
        else:
            values[field] = _READER_BY_FIELD[field]([""] * len(rows))
            continue
        column_by_field[field], values[field] = selection
    date_column = column_by_field.get("date")
    date_unit = _read_dates(_get_cells(rows, date_column))[1] if date_column else "day"
    return ReviewFields(
        values=values, column_by_field=column_by_field, date_unit=date_unit, notices=notices
    )


def find_candidate_columns(table: Table, field: str) -> list[list[str]]:
    """Return the columns whose names suggest `field`, grouped in order of priority."""
    return [match_columns(table, pattern) for pattern in _NAME_PATTERNS_BY_FIELD[field]]


def match_columns(table: Table, name_pattern: str) -> list[str]:
    """Return the columns, other than text columns, whose normalized names match `name_pattern`."""
    return [
        column
        for column in table.columns
        if column not in table.text_columns
        and re.fullmatch(name_pattern, normalize_column_name(column))
    ]


def _require_input_column(table: Table, name: str) -> str:
    renamed_column = table.is_prediction_table and table.find_column([f"input_{name}"])
    return renamed_column or table.require_column(name)


def _read_requested_column(field: str, column: str, cells: list[str]) -> pd.Series:
    values = _READER_BY_FIELD[field](cells)
    if values.isna().all():
        raise UserError(
            f"the column {column} contains no {_EXPECTED_VALUE_BY_FIELD[field]}; "
            f"its first value is {cells[0]!r}"
        )
    return values


def _detect_column(
    table: Table, rows: Sequence[Row], field: str, notices: list[ColumnNotice]
) -> tuple[str, pd.Series] | None:
    """Return the only usable column of the highest priority, and append problems to `notices`."""
    for columns in find_candidate_columns(table, field):
        values_by_column: dict[str, pd.Series] = {}
        unusable_notices = []
        for column in columns:
            values = _read_detected_column(field, _get_cells(rows, column))
            if isinstance(values, str):
                unusable_notices.append(
                    ColumnNotice(field=field, problem=values, columns=(column,))
                )
            elif not any(map(values.equals, values_by_column.values())):
                values_by_column[column] = values
        if len(values_by_column) > 1:
            ambiguous_columns = tuple(values_by_column)
            notices.append(ColumnNotice(field=field, problem="several", columns=ambiguous_columns))
            return None
        if values_by_column:
            return values_by_column.popitem()
        notices += unusable_notices
    return None


def _read_detected_column(field: str, cells: list[str]) -> pd.Series | str:
    """Return the values in `cells` or, if they are unusable, the problem's name."""
    try:
        values = _READER_BY_FIELD[field](cells)
    except AmbiguousDateOrderError:
        return "date_order"
    if values.count() < max(1, _MIN_READABLE_FRACTION * sum(map(bool, cells))):
        return "unreadable"
    return "constant" if field == "product" and values.nunique() == 1 else values


def _read_dates(cells: list[str]) -> tuple[pd.Series, str]:
    """Return the dates and their precision: the longest unit that is common among `cells`."""
    date_by_cell = parse_dates(cells)
    dates = [date_by_cell[cell] for cell in cells]
    unit_counts = Counter(parsed_date.unit for parsed_date in dates if parsed_date)
    min_count = _MIN_UNIT_FRACTION * unit_counts.total()
    common_units = [unit for unit, count in unit_counts.items() if count >= min_count]
    unit = max(common_units, key=PERIOD_UNITS.index, default="day")
    usable_units = PERIOD_UNITS[: PERIOD_UNITS.index(unit) + 1]
    starts = [
        parsed_date.start if parsed_date and parsed_date.unit in usable_units else None
        for parsed_date in dates
    ]
    return pd.Series(starts, dtype="datetime64[s]"), unit


def _get_cells(rows: Sequence[Row], column: str) -> list[str]:
    return [row.cells[column].strip() for row in rows]


_READER_BY_FIELD: dict[str, Callable[[list[str]], pd.Series]] = {
    "date": lambda cells: _read_dates(cells)[0],
    "rating": lambda cells: pd.Series(parse_ratings(cells)),
    "product": lambda cells: pd.Series([cell or None for cell in cells], dtype="str"),
}
