"""Parse the date formats that occur in shops' exported tables."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta, timezone
from typing import NamedTuple
from unicodedata import normalize

from dateutil import parser

from aspectgraph.errors import UserError

_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>\d{1,2})"
_DAY = r"(?P<day>\d{1,2})"
_QUARTER = "(?P<quarter>[1-4一二三四])"
_WEEK = r"(?P<week>\d{1,2})"
# Each pattern matches a whole cell, apart from a leading Chinese label such as 发表于.
_YEAR_FIRST_PATTERNS = [
    (unit, re.compile(rf"[^\da-z]*{pattern}", re.IGNORECASE | re.DOTALL))
    for unit, pattern in [
        ("day", rf"{_YEAR} ?[-/.] ?{_MONTH} ?[-/.] ?{_DAY}(?!\d).*"),
        ("day", rf"{_YEAR} ?年 ?{_MONTH} ?月 ?{_DAY}(?!\d| ?周).*"),
        ("day", rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{6}})?(?!\d).*"),
        ("month", rf"{_YEAR} ?(?:[-/.] ?|(?=\d\d$)){_MONTH}"),
        ("month", rf"{_YEAR} ?[-/.年] ?{_MONTH} ?月\D*"),
        ("week", rf"{_YEAR} ?年 ?第? ?{_WEEK} ?周"),
        ("week", rf"{_YEAR}[- ]?W{_WEEK}"),
        ("quarter", rf"{_YEAR} ?年 ?第? ?{_QUARTER} ?季度?"),
        ("quarter", rf"{_YEAR}[- 年]?Q{_QUARTER}"),
        ("year", rf"{_YEAR} ?年?"),
    ]
]
_YEAR_LAST_PATTERN = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?!\d)")
_MONTH_NAME_PATTERN = re.compile(
    r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\b\d{4}\b", re.IGNORECASE
)
_MONTH_NAME_ONLY_PATTERN = re.compile(r"[A-Za-z]+\W+\d{4}")  # Jan 2026
_EXCEL_SERIAL_PATTERN = re.compile(r"[34]\d{4}(\.\d+)?")  # days since _EXCEL_EPOCH
_UNIX_TIME_PATTERN = re.compile(r"(?P<seconds>1\d{9})(\d{3})?")  # with optional milliseconds
_EXCEL_EPOCH = date(1899, 12, 30)
_CHINA_TIMEZONE = timezone(timedelta(hours=8))
# Databases write placeholders such as 1900-01-01, 1970-01-01 or 9999-12-31 for a missing date.
_VALID_YEARS = range(1990, 2100)
_MONTH_COUNT = 12
_MONTHS_PER_QUARTER = 3
_CHINESE_DIGITS = str.maketrans("一二三四五", "12345")


class ParsedDate(NamedTuple):
    start: date  # the first day of the period that the cell names
    unit: str = "day"  # that period's length: one of PERIOD_UNITS


class AmbiguousDateOrderError(UserError):
    """The values do not determine whether the day or the month comes first."""


def parse_dates(cells: Iterable[str]) -> dict[str, ParsedDate | None]:
    """Map each distinct value in `cells` to its date, or to None if it has no valid date.

    Raises:
        AmbiguousDateOrderError: No value settles the order in a date such as 01/02/2026.
    """
    text_by_cell = {cell: normalize("NFKC", cell).strip() for cell in dict.fromkeys(cells)}
    is_day_first = _infer_day_first(text_by_cell.values())
    date_by_cell = {}
    for cell, text in text_by_cell.items():
        parsed_date = _parse_date(text, is_day_first)
        is_valid = parsed_date is not None and parsed_date.start.year in _VALID_YEARS
        date_by_cell[cell] = parsed_date if is_valid else None
    return date_by_cell


def convert_chinese_digits(text: str) -> str:
    """Replace the numerals 一 to 五 with ASCII digits."""
    return text.translate(_CHINESE_DIGITS)


def _infer_day_first(texts: Iterable[str]) -> bool:
    """Return whether the year-last dates in `texts` are day/month/year, not month/day/year."""
    matches = [match for text in texts if (match := _YEAR_LAST_PATTERN.match(text))]
    is_day_first = any(int(match[1]) > _MONTH_COUNT for match in matches)
    is_month_first = any(int(match[2]) > _MONTH_COUNT for match in matches)
    order_dependent_dates = [match[0] for match in matches if int(match[1]) != int(match[2])]
    if order_dependent_dates and is_day_first == is_month_first:
        raise AmbiguousDateOrderError(
            f"cannot infer whether the day or the month comes first in {order_dependent_dates[0]}: "
            "save dates as 2026-01-31"
        )
    return is_day_first


def _parse_date(text: str, is_day_first: bool) -> ParsedDate | None:
    try:
        if _EXCEL_SERIAL_PATTERN.fullmatch(text):
            return ParsedDate(_EXCEL_EPOCH + timedelta(days=int(float(text))))
        if match := _UNIX_TIME_PATTERN.fullmatch(text):
            return ParsedDate(datetime.fromtimestamp(int(match["seconds"]), _CHINA_TIMEZONE).date())
        if _YEAR_LAST_PATTERN.match(text) or _MONTH_NAME_PATTERN.search(text):
            # Without `default`, dateutil would fill missing fields from the current date.
            timestamp = parser.parse(
                text, default=datetime.min, dayfirst=is_day_first, ignoretz=True
            )
            unit = "month" if _MONTH_NAME_ONLY_PATTERN.fullmatch(text) else "day"
            return ParsedDate(start=timestamp.date(), unit=unit)
        for unit, pattern in _YEAR_FIRST_PATTERNS:
            if match := pattern.fullmatch(text):
                return ParsedDate(start=_build_start_date(match), unit=unit)
    except ValueError, OverflowError:
        pass
    return None


def _build_start_date(match: re.Match[str]) -> date:
    fields = {name: int(convert_chinese_digits(value)) for name, value in match.groupdict().items()}
    if "week" in fields:
        return date.fromisocalendar(fields["year"], fields["week"], 1)
    first_month = _MONTHS_PER_QUARTER * (fields.get("quarter", 1) - 1) + 1
    return date(fields["year"], fields.get("month", first_month), fields.get("day", 1))
