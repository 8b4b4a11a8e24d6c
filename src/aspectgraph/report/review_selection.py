"""Decide which rows count as reviews, and tabulate those reviews and their opinions."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

import pandas as pd

from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data.tables import Row, Table
from aspectgraph.errors import UserError
from aspectgraph.inference.results import Opinion
from aspectgraph.report.column_detection import ReviewFields
from aspectgraph.report.dates import parse_dates
from aspectgraph.report.periods import find_period_end
from aspectgraph.report.phrases import merge_variants
from aspectgraph.report.repeats import find_repeats
from aspectgraph.text.screening import has_no_content

_OPINION_DTYPES = {
    "review_number": "int64",
    "aspect": "str",
    "term": "str",
    "polarity": "str",
    "phrase": "str",
    "opinion": "str",
    "evidence": "str",
    "confidence": "float64",
    "start": "int64",
    "end": "int64",
}
_FOLLOW_UP_SEPARATOR = "\n"


class DateRange(NamedTuple):
    since: date | None
    until: date | None  # inclusive


def parse_date_range(since: str | date | None, until: str | date | None) -> DateRange:
    """Parse the bounds. A month, a quarter or a year is included whole.

    Raises:
        UserError: A bound is not a date, or `since` is after `until`.
    """
    bounds: dict[str, date | None] = {"since": None, "until": None}
    for name, value in {"since": since, "until": until}.items():
        if value is not None:
            bound = parse_dates([str(value)])[str(value)]
            if bound is None:
                raise UserError(
                    f"{name} must be a date such as 2026-01-31 or 2026-01; got {value!r}"
                )
            bounds[name] = bound.start if name == "since" else find_period_end(bound)
    date_range = DateRange(**bounds)
    if date_range.since and date_range.until and date_range.since > date_range.until:
        raise UserError(f"since ({since}) is after until ({until})")
    return date_range


def find_exclusion_reasons(
    table: Table, rows: Sequence[Row], fields: ReviewFields, date_range: DateRange
) -> pd.Series:
    """Return, per row, the reason why it is set aside before prediction; missing if it counts.

    Raises:
        UserError: `date_range` contains no review.
    """
    is_placeholder = cache(has_no_content)
    is_empty = [all(is_placeholder(row.cells[name]) for name in table.text_columns) for row in rows]
    reasons = pd.Series(None, pd.RangeIndex(len(rows)), dtype="str")
    reasons[is_empty] = "placeholder"
    indices = reasons.index[reasons.isna()]
    is_repeat = find_repeats(table, [rows[index] for index in indices], fields.column_by_field)
    reasons[indices[is_repeat]] = "repeat"
    if any(date_range):
        dates = fields.values["date"]
        since, until = date_range.since or dates.min(), date_range.until or dates.max()
        is_in_range = dates.between(pd.Timestamp(since), pd.Timestamp(until))
        if not is_in_range.any():
            raise UserError(
                "no review is between since and until; "
                f"the dates run from {dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
            )
        reasons[reasons.isna() & ~is_in_range] = "out_of_range"
    return reasons


def tabulate_results(
    row_indices: Iterable[int], row_results: Iterable[RowResult]
) -> tuple[pd.Series, pd.DataFrame]:
    """Return the text of each review that the model did not refuse, and all opinions.

    The texts are indexed by `row_indices`. A text includes the review's follow-ups, and the offsets
    of its opinions refer to the joined text.
    """
    text_by_index: dict[int, str] = {}
    records = []
    for row_index, (row, result_by_column) in zip(row_indices, row_results, strict=True):
        results = [
            (row.cells[column], result)
            for column, result in result_by_column.items()
            if len(result_by_column) == 1 or not has_no_content(row.cells[column])
        ]
        if results and all(result.status == "refused" for _, result in results):
            continue
        offset = 0
        for text, result in results:
            records += [
                _build_record(row_index + 1, opinion, offset) for opinion in result.opinions
            ]
            offset += len(text) + len(_FOLLOW_UP_SEPARATOR)
        text_by_index[row_index] = _FOLLOW_UP_SEPARATOR.join(text for text, _ in results)
    opinions = pd.DataFrame(records, columns=list(_OPINION_DTYPES)).astype(_OPINION_DTYPES)
    opinions = merge_variants(opinions.drop_duplicates(ignore_index=True))
    return pd.Series(text_by_index, dtype="str"), opinions


def _build_record(review_number: int, opinion: Opinion, offset: int) -> tuple[object, ...]:
    """Return the values of _OPINION_DTYPES' columns."""
    return (
        review_number,
        opinion.aspect,
        opinion.term or "",
        opinion.polarity,
        opinion.opinion or opinion.evidence,
        opinion.opinion or "",
        opinion.evidence,
        opinion.confidence,
        offset + opinion.start,
        offset + opinion.end,
    )
