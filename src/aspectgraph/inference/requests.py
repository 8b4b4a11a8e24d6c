"""Validate a caller's texts and terms, and group the resulting requests into chunks."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

from aspectgraph.errors import UserError
from aspectgraph.inference.results import MAX_CHARACTERS, MAX_TERMS
from aspectgraph.schema import HAN_RANGE, Span
from aspectgraph.task import Task
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.term_matching import find_occurrences, find_whole_words, is_valid_span

type Term = str | Span

# Large enough to form batches of similar length, small enough to keep memory constant.
_MAX_CHUNK_REVIEWS = 1000
_MAX_CHUNK_CHARACTERS = 30_000
_MAX_SYNTHETIC_TERMS = 8
_WORD_PATTERN = re.compile(rf"[{HAN_RANGE}]{{1,2}}|[^\W{HAN_RANGE}]+")
_EXHAUSTED = object()


class PredictionRequest(NamedTuple):
    text: str
    term_spans: tuple[Span, ...] = ()  # in the caller's order
    extracts_opinions: bool = False  # false if only the given terms are to be classified

    @property
    def exceeds_limits(self) -> bool:
        return len(self.text) > MAX_CHARACTERS or len(self.term_spans) > MAX_TERMS


def parse_aspects(aspects: Iterable[str] | None) -> tuple[str, ...] | None:
    """Return the distinct names in `aspects`, consuming it once. A string is a single aspect."""
    if aspects is None:
        return None
    if not isinstance(aspects, Iterable) or hasattr(aspects, "columns"):
        raise UserError(f"aspects must be a list of strings, got {type(aspects).__name__}")
    names = [aspects] if isinstance(aspects, str) else list(aspects)
    for name in names:
        if not isinstance(name, str):
            raise UserError(f"an aspect must be a string, got {name!r}; pass offsets in terms")
    return tuple(dict.fromkeys(map(str, names)))  # `str` converts NumPy's strings


def parse_requests(
    texts: Iterable[str | None],
    terms: Iterable[Sequence[Term]] | None,
    search_terms: Sequence[str],
    extracts_opinions: bool,
) -> Iterator[PredictionRequest]:
    """Yield a request for each text.

    Args:
        texts: The reviews. A missing value counts as an empty review.
        terms: One list per text, of terms that must occur in it.
        search_terms: Terms to classify in every text in which they occur.
        extracts_opinions: The value of that field in every request.
    """
    if isinstance(texts, str) or hasattr(texts, "columns"):  # a DataFrame would yield its headers
        raise UserError(f"texts must be a list of reviews, got one {type(texts).__name__}")
    term_lists: Iterator[Any] = repeat(()) if terms is None else iter(terms)
    for review_index, value in enumerate(texts):
        if not isinstance(value, str) and not _is_missing(value):
            raise UserError(f"review {review_index} must be a string, got {type(value).__name__}")
        text = value if isinstance(value, str) else ""
        review_terms = next(term_lists, _EXHAUSTED)
        if isinstance(review_terms, str) or not isinstance(review_terms, Iterable):
            raise UserError(
                'terms must contain a list for each review, as in [["快递"]]; '
                f"review {review_index} has none"
            )
        spans: list[Span] = []
        if len(text) <= MAX_CHARACTERS:
            for term in review_terms:
                spans += _resolve_term(text, term, review_index)
            for search_term in search_terms:
                spans += find_whole_words(normalize_text(text), normalize_text(search_term))
        yield PredictionRequest(
            text=text, term_spans=tuple(dict.fromkeys(spans)), extracts_opinions=extracts_opinions
        )
    if terms is not None and next(term_lists, _EXHAUSTED) is not _EXHAUSTED:
        raise UserError("terms has more lists than there are reviews")


def build_synthetic_request(text: str, task: Task) -> PredictionRequest:
    """Build a request for unlabelled `text`. In a term task, evenly spaced words act as terms."""
    if task.has_categories:
        return PredictionRequest(text=text)
    word_spans = [match.span() for match in _WORD_PATTERN.finditer(text)]
    step = 1 + len(word_spans) // _MAX_SYNTHETIC_TERMS
    return PredictionRequest(text=text, term_spans=tuple(word_spans[::step]))


def chunk_requests(requests: Iterable[PredictionRequest]) -> Iterator[list[PredictionRequest]]:
    chunk: list[PredictionRequest] = []
    character_count = 0
    for request in requests:
        chunk.append(request)
        character_count += len(request.text)
        if len(chunk) == _MAX_CHUNK_REVIEWS or character_count >= _MAX_CHUNK_CHARACTERS:
            yield chunk
            chunk, character_count = [], 0
    if chunk:
        yield chunk


def _is_missing(value: object) -> bool:
    # pandas is not required here: its missing values exist only if the caller imported it.
    if pandas := sys.modules.get("pandas"):
        return pandas.isna(value) is True
    return value is None or (isinstance(value, float) and value != value)


def _resolve_term(text: str, term: Any, review_index: int) -> list[Span]:
    match term:
        case str():
            if spans := find_occurrences(text, term):
                return spans
            raise UserError(f"the term {term!r} is not in review {review_index}")
        case [Integral() as start, Integral() as end]:
            if is_valid_span(text, span := (int(start), int(end))):
                return [span]
            raise UserError(
                f"the span {span} covers no text in review {review_index}, "
                f"which has {len(text)} characters"
            )
    raise UserError(f"review {review_index}: a term must be a string or (start, end), got {term!r}")
