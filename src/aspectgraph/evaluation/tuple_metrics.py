"""Exact-match F1 of extracted opinions."""

from collections.abc import Callable, Hashable

import numpy as np

from aspectgraph.schema import ABSENT, OpinionTuple, ReviewTuples, Span

type MatchKeys = dict[str, Callable[[OpinionTuple], Hashable]]

# Two opinions match if their keys are equal. A key of None excludes the opinion from that
# metric: a `conflict` term, whose label is ABSENT, counts only for term_f1.
MATCH_KEYS: MatchKeys = {
    "term_f1": lambda opinion: opinion.term_span,
    "term_polarity_f1": lambda opinion: (
        (opinion.term_span, opinion.label)
        if opinion.term_span and opinion.label != ABSENT
        else None
    ),
    "tuple_f1": lambda opinion: opinion if opinion.label != ABSENT else None,
}


def spans_overlap(left: Span | None, right: Span | None) -> bool:
    return bool(left and right and left[0] < right[1] and right[0] < left[1])


def has_overlapping_span(left: OpinionTuple, right: OpinionTuple) -> bool:
    """Return whether the term spans overlap, or the opinion spans do."""
    return spans_overlap(left.term_span, right.term_span) or spans_overlap(
        left.opinion_span, right.opinion_span
    )


def has_same_aspect(predicted: OpinionTuple, gold: OpinionTuple) -> bool:
    """Return whether both opinions have the same category, and overlap in a span of one type."""
    has_overlap = has_overlapping_span(predicted, gold)
    is_unlocated = not (gold.term_span or gold.opinion_span)
    return predicted.category_index == gold.category_index and (has_overlap or is_unlocated)


def count_matches(
    gold: ReviewTuples, predicted: ReviewTuples, keys: MatchKeys = MATCH_KEYS
) -> np.ndarray:
    """Return (reviews, metrics, 2) counts: the matches, and the gold plus predicted keys."""
    counts = []
    for gold_opinions, predicted_opinions in zip(gold, predicted, strict=True):
        for get_key in keys.values():
            gold_keys = set(map(get_key, gold_opinions)) - {None}
            predicted_keys = set(map(get_key, predicted_opinions)) - {None}
            counts.append((len(gold_keys & predicted_keys), len(gold_keys) + len(predicted_keys)))
    return np.array(counts, int).reshape(len(gold), len(keys), 2)


def compute_match_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return F1 by dotted name from (…, metrics, 2) `counts`; NaN where there are no cases."""
    match_counts, case_counts = counts[..., 0], counts[..., 1]
    f1 = 200 * match_counts / np.where(case_counts, case_counts, np.nan)
    return {f"extraction.{name}": f1[..., index] for index, name in enumerate(MATCH_KEYS)}
