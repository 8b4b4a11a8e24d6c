"""Recognize what a cell contains, as evidence for finding the header and the reviews.

The kinds of text are nested: a sentence is a phrase, and a phrase is prose.
"""

import re
from collections.abc import Callable, Sequence

from aspectgraph.schema import HAN_RANGE

_NESTED_JSON_PATTERN = re.compile(r'\[?\{".*\}\]?|\[".*"\]')
_VALUE_PATTERN = re.compile(
    r"(?=\D*\d)(?:[\d\W年月日时分秒点元件个条天万]+(?:评论|评价|后追评)?|[!-~]+|[\dT:.+\- ]+Z)"
    rf"|https?://\S+|{_NESTED_JSON_PATTERN.pattern}"
)
_MISSING_PATTERN = re.compile(
    r"[\-—/]*|[无無]|暂无.{0,2}|未知|未评分|nan|null|none|n/a", re.IGNORECASE
)
# Up to two ratings or flags, as in 好评(5分).
_RATING_PATTERN = re.compile(
    r"(?:(?:(?:默认)?[好中差][评評]|[1-5一二两三四五](?:\.\d)?颗?[星分]级?|[★☆⭐\ufe0f]++"
    r"|[是否有]|[有无已未](?:追评|评价)|(?:非常|很|比较|基本)?不?[满滿]意|一般"
    r"|[正负][面向]|中[性立]|积极|消极|positive|neutral|negative|[1-5] stars?|true|false|yes|no)"
    r"[ ()（）]*+){1,2}",
    re.IGNORECASE,
)
_REPLY_PATTERN = re.compile(
    r"您|^[亲親][爱愛亲，,~～ ]|^dear |thank you for your|we apologi[sz]e", re.IGNORECASE
)
_WORD_PATTERN = re.compile(rf"[{HAN_RANGE}]|[^\W\d_{HAN_RANGE}]{{2,}}")
_PUNCTUATED_PATTERN = re.compile(r"\w[，。！？,!?；～…]|[a-z]\.(?:\s|$)")
_MIN_PHRASE_WORDS = 5  # a Han character counts as a word


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, a date, an identifier, a URL or nested JSON."""
    return bool(_VALUE_PATTERN.fullmatch(cell.strip()))


def is_nested_json(cell: str) -> bool:
    return bool(_NESTED_JSON_PATTERN.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is blank, or a placeholder such as 无 or NULL."""
    return bool(_MISSING_PATTERN.fullmatch(cell.strip()))


def is_prose(cell: str) -> bool:
    """Return whether `cell` has words, and is not a value, a placeholder or a rating."""
    return bool(_WORD_PATTERN.search(cell)) and not (
        is_value(cell) or is_missing(cell) or _RATING_PATTERN.fullmatch(cell.strip())
    )


def is_phrase(cell: str) -> bool:
    """Return whether `cell` is prose that is longer than a label such as 非常好."""
    return len(_WORD_PATTERN.findall(cell)) >= _MIN_PHRASE_WORDS and is_prose(cell)


def is_sentence(cell: str) -> bool:
    """Return whether `cell` is a punctuated phrase, unlike a name or a product's title."""
    return bool(_PUNCTUATED_PATTERN.search(cell)) and is_phrase(cell)


def is_reply(cell: str) -> bool:
    """Return whether `cell` addresses a customer, as a seller's reply does."""
    return bool(_REPLY_PATTERN.search(cell))


def has_values(cells: Sequence[str]) -> bool:
    """Return whether a column's `cells` are numbers, dates or identifiers, with few exceptions."""
    return compute_fraction(cells, is_value) >= 0.8


def compute_fraction(cells: Sequence[str], predicate: Callable[[str], bool]) -> float:
    """Return the fraction of the non-blank `cells` that satisfy `predicate`; 0 without any."""
    nonblank_cells = select_nonblank_cells(cells)
    return sum(map(predicate, nonblank_cells)) / max(1, len(nonblank_cells))


def select_nonblank_cells(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]
