"""Find the rows that repeat an earlier review, as crawlers and overlapping exports produce.

Equal text alone does not make a repeat, because many buyers write 好评. Two rows are one review if
they agree on the text and on each column that describes the review (author, review id, date,
rating, product), and that agreement is unlikely to be a coincidence. Columns that describe the
crawl, such as a row number, a page or a fetch time, are ignored.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import NamedTuple

from aspectgraph.data.tables import Row, Table
from aspectgraph.report.column_detection import find_candidate_columns, match_columns
from aspectgraph.schema import HAN_RANGE

_AUTHOR_NAME_PATTERN = (
    "(?:user|member|buyer|customer|reviewer|author|用户|用戶|会员|买家|顾客|客户|评[论价][人者]|作者)"
    "(?:id|name|nick|nickname|名|名称|昵称|账号)?|nick|nickname|uid|昵称"
)
_REVIEW_ID_NAME_PATTERN = "(?:review|comment|rate|order|评论|评价|订单)(?:id|no|号|编号)"
_SERIAL_ID_NAME_PATTERN = "id|编号"  # may number the saved rows rather than the reviews
_ANONYMOUS_AUTHOR_PATTERN = re.compile(
    r"\W*|.*匿名.*|anonymous.*|guest|游客|(?:京东|淘宝|天猫|美团|点评|携程|微信)?(?:用户|会员|买家|网友)",
    re.IGNORECASE,
)
_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(?::\d\d)?|^1\d{9}")  # or a Unix time
_WORD_PATTERN = re.compile(rf"[{HAN_RANGE}]|[^\W{HAN_RANGE}]+")  # a Han character is one word
_MIN_DISTINCTIVE_WORDS = 16  # stock phrases are shorter

type Cells = tuple[str, ...]


class _ReviewKey(NamedTuple):
    """The cells that all copies of a review share."""

    attributes: Cells  # its author, id, date, rating and product
    text: str
    follow_ups: Cells


def find_repeats(table: Table, rows: Sequence[Row], column_by_field: dict[str, str]) -> list[bool]:
    """Return, for each of `rows`, whether another row counts for its review.

    `column_by_field` names the report's date, rating and product columns.
    """
    columns = _IdentityColumns(table, column_by_field)
    keys = [columns.build_key(row) for row in rows]
    # Attributes that several texts share, such as the time of a batch import, identify no review.
    text_counts = Counter(
        attributes for attributes, _ in {(key.attributes, key.text) for key in keys}
    )
    original_by_repeat: dict[int, int] = {}
    original_by_key: dict[Hashable, int] = {}
    # Among the copies of a review, the original is the first one with the most follow-up text.
    for index in sorted(range(len(rows)), key=lambda i: -len("".join(keys[i].follow_ups))):
        row, key = rows[index], keys[index]
        conclusive_key: Hashable
        if text_counts[key.attributes] == 1 and columns.has_identifier(row):
            conclusive_key = key._replace(follow_ups=())  # a later copy may add a follow-up
        elif _count_words([key.text, *key.follow_ups]) >= _MIN_DISTINCTIVE_WORDS:
            conclusive_key = key
        elif any(serial_ids := columns.get_serial_ids(row)):
            conclusive_key = key, serial_ids
        else:
            continue
        if (original_index := original_by_key.setdefault(conclusive_key, index)) != index:
            original_by_repeat[index] = original_index
    _extend_repeated_runs(keys, original_by_repeat)
    return [index in original_by_repeat for index in range(len(rows))]


class _IdentityColumns:
    """The columns of a table that distinguish one review from another."""

    def __init__(self, table: Table, column_by_field: dict[str, str]) -> None:
        def list_field_columns(field: str) -> list[str]:
            selected_columns = [column_by_field[field]] if field in column_by_field else []
            return list(chain(selected_columns, *find_candidate_columns(table, field)))

        self._text_columns = table.text_columns
        self._author_columns = match_columns(table, _AUTHOR_NAME_PATTERN)
        self._review_id_columns = match_columns(table, _REVIEW_ID_NAME_PATTERN)
        self._serial_id_columns = match_columns(table, _SERIAL_ID_NAME_PATTERN)
        self._date_columns = list_field_columns("date")
        self._attribute_columns = [
            *self._author_columns,
            *self._review_id_columns,
            *self._date_columns,
            *list_field_columns("rating"),
            *list_field_columns("product"),
        ]

    def build_key(self, row: Row) -> _ReviewKey:
        texts = _get_cells(row, self._text_columns)
        attributes = _get_cells(row, self._attribute_columns)
        return _ReviewKey(attributes=attributes, text=texts[0], follow_ups=texts[1:])

    def get_serial_ids(self, row: Row) -> Cells:
        return _get_cells(row, self._serial_id_columns)

    def has_identifier(self, row: Row) -> bool:
        """Return whether `row` has a named author, a review id or a time of day."""
        dates = _get_cells(row, self._date_columns)
        has_named_author = any(
            # Many buyers share a masked name such as t***1.
            not _ANONYMOUS_AUTHOR_PATTERN.fullmatch(author) and ("*" not in author or any(dates))
            for author in _get_cells(row, self._author_columns)
        )
        has_review_id = any(_get_cells(row, self._review_id_columns))
        return has_named_author or has_review_id or any(map(_has_time_of_day, dates))


def _has_time_of_day(cell: str) -> bool:
    """Midnight does not count, because many exports append it to a bare date."""
    match = _TIME_OF_DAY_PATTERN.search(cell)
    return bool(match and match[0].strip("0:"))


def _count_words(texts: Sequence[str]) -> int:
    return sum(len(_WORD_PATTERN.findall(text)) for text in texts)


def _extend_repeated_runs(keys: Sequence[Hashable], original_by_repeat: dict[int, int]) -> None:
    """Add each row that is next to a repeat and equals the row next to that repeat's original.

    A crawler saves whole pages again, so this finds the short reviews on a repeated page.
    """
    for repeat_index, original_index in list(original_by_repeat.items()):
        for step in (1, -1):
            index, source_index = repeat_index + step, original_index + step
            while (
                0 <= source_index < index < len(keys)
                and index not in original_by_repeat
                and keys[index] == keys[source_index]
            ):
                original_by_repeat[index] = source_index
                index, source_index = index + step, source_index + step


def _get_cells(row: Row, columns: Sequence[str]) -> Cells:
    return tuple(row.cells[column].strip() for column in columns)
