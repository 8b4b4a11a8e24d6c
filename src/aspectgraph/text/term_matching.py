"""Locate a term in a review's text."""

import re

from aspectgraph.schema import Span

# Matches at every position except between two Latin letters or digits.
WORD_BOUNDARY = r"(?:(?<![0-9a-zà-ɏ])|(?![0-9a-zà-ɏ]))"


def find_whole_words(text: str, term: str) -> list[Span]:
    """Return the case-insensitive matches of `term`, excluding `ice` inside `service`."""
    return _find_matches(text, f"{WORD_BOUNDARY}{re.escape(term.strip())}{WORD_BOUNDARY}")


def find_occurrences(text: str, term: str) -> list[Span]:
    """Return the whole-word matches of `term` or, if there are none, its substring matches."""
    return find_whole_words(text, term) or _find_matches(text, re.escape(term.strip()))


def is_valid_span(text: str, span: Span) -> bool:
    """Return whether `span` lies within `text` and covers more than whitespace."""
    start, end = span
    return 0 <= start < end <= len(text) and not text[start:end].isspace()


def _find_matches(text: str, pattern: str) -> list[Span]:
    return [match.span() for match in re.finditer(pattern, text, re.IGNORECASE) if match.group()]
