"""Locate opinions that a file specifies by their words, without offsets."""

from collections.abc import Sequence
from itertools import product

from aspectgraph.data.annotation_formats.records import SourceOpinion, SourceReview
from aspectgraph.data.annotation_formats.tokens import (
    TokenizedText,
    find_words,
    is_tokenized_chinese,
)
from aspectgraph.data.label_parsing import is_implicit_term
from aspectgraph.schema import Span
from aspectgraph.text.clauses import split_clauses

type SpanPair = tuple[Span | str | None, Span | str | None]


def build_word_opinion(term: str, category: str, polarity: str, opinion: str) -> SourceOpinion:
    """Return an opinion whose spans are still words. `NULL` becomes a blank."""
    term, category, opinion = (
        "" if is_implicit_term(value.strip()) else value.strip()
        for value in (term, category, opinion)
    )
    return SourceOpinion(polarity=polarity.strip(), category=category, term=term, opinion=opinion)


def locate_opinions(reviews: Sequence[SourceReview]) -> list[SourceReview]:
    """Return all `reviews` of a file with restored texts, and with spans instead of words."""
    texts = [review.text for review in reviews]
    if is_tokenized_chinese(texts):
        texts = [TokenizedText.from_tokens(text.split()).text for text in texts]
    return [
        review._replace(text=text, opinions=_locate_review_opinions(text, review.opinions or ()))
        for review, text in zip(reviews, texts, strict=True)
    ]


def _locate_review_opinions(text: str, opinions: Sequence[SourceOpinion]) -> list[SourceOpinion]:
    """Choose the closest occurrences of each term and its opinion words.

    A pair that an earlier opinion uses is chosen only if no other pair is as close in clauses.
    """
    clause_starts = [start for start, _ in split_clauses(text)]
    used_pairs: set[SpanPair] = set()

    def rank_pair(pair: SpanPair) -> tuple[int, bool, int]:
        term, opinion = pair
        if not (isinstance(term, tuple) and isinstance(opinion, tuple)):
            return 0, pair in used_pairs, 0
        first_span, last_span = sorted((term, opinion))
        clause_distance = sum(first_span[0] < start <= last_span[0] for start in clause_starts)
        return clause_distance, pair in used_pairs, abs(last_span[0] - first_span[1])

    located_opinions = []
    for opinion in opinions:
        if not (opinion.category or opinion.term or opinion.opinion):
            continue  # it has only a polarity, which no task can learn
        pairs = product(_list_spans(text, opinion.term), _list_spans(text, opinion.opinion))
        term_span, opinion_span = min(pairs, key=rank_pair)
        used_pairs.add((term_span, opinion_span))
        located_opinions.append(opinion._replace(term=term_span, opinion=opinion_span))
    return located_opinions


def _list_spans(text: str, words: Span | str | None) -> Sequence[Span | str | None]:
    """Return the occurrences of `words`, or else `words` itself, which the loader reports."""
    return (find_words(text, words) if words and isinstance(words, str) else []) or [words]
