"""Divide the reviews' dates into periods, and select the recent ones."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from aspectgraph.errors import UserError
from aspectgraph.report import PERIOD_UNITS
from aspectgraph.report.dates import ParsedDate
from aspectgraph.report.summary import MIN_GROUP_SIZE

MAX_PERIODS = 36  # in a chart
_FREQUENCY_BY_UNIT = dict(zip(PERIOD_UNITS, "DWMQY", strict=True))
_LABEL_FORMAT_BY_UNIT = {  # applied to a period's start
    "day": "{:%Y-%m-%d}",
    "week": "{:%G-W%V}",
    "month": "{:%Y-%m}",
    "quarter": "{0.year}-Q{0.quarter}",
    "year": "{:%Y}",
}
_MIN_PERIODS = 2  # a comparison needs an earlier period
_SHORT_UNITS = ("day", "week")
_MIN_SIZE_OF_SHORT_PERIOD = 300  # fewer reviews give a test little power
_SUFFICIENT_RECENT_SIZE = 200  # a latest period with this many reviews always stands alone
_OUTLIER_FRACTION = 0.01  # of the dates at each end, which do not affect the unit


class Periods(NamedTuple):
    unit: str
    table: pd.DataFrame  # one row per period: period, period_start, reviews, is_recent
    labels: pd.Series  # per review; missing if it has no date


def validate_period_unit(unit: str | None, date_unit: str) -> None:
    """Raise a UserError unless dates with the precision `date_unit` can be grouped by `unit`."""
    usable_units = _list_usable_units(date_unit)
    if unit and unit not in usable_units:
        raise UserError(
            f"for dates that name a {date_unit}, the period must be one of "
            f"{', '.join(usable_units)}; got {unit!r}"
        )


def find_period_end(parsed_date: ParsedDate) -> date:
    """Return the last day of the period that `parsed_date` names."""
    return pd.Period(parsed_date.start, _FREQUENCY_BY_UNIT[parsed_date.unit]).end_time.date()


def divide_into_periods(dates: pd.Series, date_unit: str, unit: str | None) -> Periods:
    """Group `dates`, whose precision is `date_unit`, by `unit` or by a unit that suits them."""
    valid_dates = dates.dropna()
    unit = unit or _select_unit(valid_dates, date_unit)
    sizes = _count_by_period(valid_dates, unit)
    periods = pd.PeriodIndex(sizes.index)
    labels = pd.Series(periods.start_time.map(_LABEL_FORMAT_BY_UNIT[unit].format), periods, "str")
    table = pd.DataFrame(
        {
            "period": labels.array,
            "period_start": periods.start_time,
            "reviews": sizes.to_numpy(),
            "is_recent": np.arange(len(sizes)) >= _find_first_recent_index(sizes.to_numpy()),
        }
    )
    review_labels = dates.dt.to_period(_FREQUENCY_BY_UNIT[unit]).map(labels).astype("str")
    return Periods(unit=unit, table=table, labels=review_labels)


def _select_unit(dates: pd.Series, date_unit: str) -> str:
    """Return the shortest unit that fits a chart. Days and weeks also need enough reviews."""
    units = _list_usable_units(date_unit)
    if dates.empty:
        return units[0]
    outlier_count = int(_OUTLIER_FRACTION * len(dates))
    typical_dates = dates.sort_values().iloc[outlier_count : len(dates) - outlier_count]
    sizes_by_unit = {unit: _count_by_period(typical_dates, unit) for unit in units}
    candidates = [
        unit for unit, sizes in sizes_by_unit.items() if _MIN_PERIODS <= len(sizes) <= MAX_PERIODS
    ]
    if not candidates:
        return units[0] if len(sizes_by_unit[units[0]]) == 1 else units[-1]
    for unit in candidates[:-1]:
        if unit not in _SHORT_UNITS or sizes_by_unit[unit].median() >= _MIN_SIZE_OF_SHORT_PERIOD:
            return unit
    return candidates[-1]


def _find_first_recent_index(sizes: np.ndarray) -> int:
    """Return the index of the latest period, or of an earlier one if the latest is too small.

    An export often ends a few days into a period. Those days alone would hide a change, so earlier
    periods join them until they have half as many reviews as a typical period.
    """
    nonempty_indices = np.flatnonzero(sizes)
    if len(nonempty_indices) < _MIN_PERIODS:
        return 0
    min_size = np.clip(
        np.median(sizes[nonempty_indices]) / 2, MIN_GROUP_SIZE, _SUFFICIENT_RECENT_SIZE
    )
    first_index = nonempty_indices[1]  # the first period always stays in the baseline
    return int(max(i for i in nonempty_indices if i <= first_index or sizes[i:].sum() >= min_size))


def _count_by_period(dates: pd.Series, unit: str) -> pd.Series:
    frequency = _FREQUENCY_BY_UNIT[unit]
    periods = dates.dt.to_period(frequency)
    sizes = periods.value_counts()
    if dates.empty:
        return sizes
    return sizes.reindex(pd.period_range(periods.min(), periods.max()), fill_value=0)


def _list_usable_units(date_unit: str) -> tuple[str, ...]:
    return PERIOD_UNITS[PERIOD_UNITS.index(date_unit) :]
