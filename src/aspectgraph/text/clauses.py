"""Split a review into clauses or sentences at punctuation."""

import re

from aspectgraph.schema import Span
from aspectgraph.text.normalization import CLAUSE_ENDS, SENTENCE_ENDS


def _compile_segment_pattern(delimiters: str) -> re.Pattern[str]:
    """Match a run without `delimiters` that neither starts nor ends with whitespace."""
    decimal_point = r"(?<=\d)\.(?=\d)"  # as in 3.5, which ends nothing
    edge = rf"[^\s{delimiters}]"
    return re.compile(rf"{edge}(?:(?:[^{delimiters}]|{decimal_point})*{edge})?")


_CLAUSE_PATTERN = _compile_segment_pattern(CLAUSE_ENDS)
_SENTENCE_PATTERN = _compile_segment_pattern(SENTENCE_ENDS + ".")
_STRIPPED_PATTERN = re.compile(r"\S(?:.*\S)?", re.DOTALL)


def split_clauses(text: str) -> list[Span]:
    """Return each clause's span, without its delimiters and surrounding whitespace.

    A text that consists only of punctuation is one clause.
    """
    spans = [match.span() for match in _CLAUSE_PATTERN.finditer(text)]
    return spans or [match.span() for match in _STRIPPED_PATTERN.finditer(text)]


def split_sentences(text: str) -> list[Span]:
    """Return each sentence's span, without its delimiters and surrounding whitespace."""
    return [match.span() for match in _SENTENCE_PATTERN.finditer(text)]
