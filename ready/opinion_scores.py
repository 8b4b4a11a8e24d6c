"""Scores that compare the Analyzer's results with gold opinions."""

from collections.abc import Sequence

import numpy as np

from aspectgraph.evaluation.tuple_metrics import (
    MATCH_KEYS,
    MatchKeys,
    count_matches,
    has_same_aspect,
    spans_overlap,
)
from aspectgraph.inference.results import Result
from aspectgraph.schema import ReviewTuples

SCORE_KEYS: MatchKeys = {
    "tuple_f1": MATCH_KEYS["tuple_f1"],
    "category_polarity_f1": lambda opinion: (opinion.category_index, opinion.label),
}
CALIBRATION_BIN_COUNT = 10


def to_tuples(results: Sequence[Result], categories: Sequence[str]) -> ReviewTuples:
    return [[opinion.to_tuple(categories) for opinion in result.opinions] for result in results]


def compute_f1_scores(gold: ReviewTuples, predicted: ReviewTuples) -> dict[str, float]:
    """Return the number of reviews, and the exact-match F1 of each of SCORE_KEYS."""
    counts = count_matches(gold, predicted, SCORE_KEYS).sum(0)
    scores = {
        name: to_percent(2 * match_count, case_count)
        for name, (match_count, case_count) in zip(SCORE_KEYS, counts, strict=True)
    }
    return {"reviews": len(gold), **scores}


def compute_overlap_f1(gold: ReviewTuples, predicted: ReviewTuples) -> float:
    """Return the F1 of opinions with the right polarity and overlapping words, in any category."""

    def compute_matched_fraction(reviews: ReviewTuples, references: ReviewTuples) -> float:
        is_matched = [
            any(
                opinion.label == other.label
                and spans_overlap(opinion.opinion_span, other.opinion_span)
                for other in reference_opinions
            )
            for opinions, reference_opinions in zip(reviews, references, strict=True)
            for opinion in opinions
        ]
        return sum(is_matched) / max(1, len(is_matched))

    precision = compute_matched_fraction(predicted, gold)
    recall = compute_matched_fraction(gold, predicted)
    return to_percent(2 * precision * recall, precision + recall)


def measure_aspect_calibration(
    gold: ReviewTuples, results: Sequence[Result], categories: Sequence[str]
) -> dict[str, float]:
    """Return the share of correct aspects, and the expected calibration error of `p_aspect`."""
    probabilities = np.array(
        [opinion.p_aspect for result in results for opinion in result.opinions], float
    )
    is_correct = np.array(
        [
            any(has_same_aspect(opinion, gold_opinion) for gold_opinion in gold_opinions)
            for opinions, gold_opinions in zip(to_tuples(results, categories), gold, strict=True)
            for opinion in opinions
        ]
    )
    bins = (probabilities * CALIBRATION_BIN_COUNT).astype(int).clip(max=CALIBRATION_BIN_COUNT - 1)
    bin_errors = abs(np.bincount(bins, probabilities - is_correct))
    return {
        "correct_percent": to_percent(int(is_correct.sum()), len(bins)),
        "calibration_error": to_percent(bin_errors.sum(), len(bins)),
    }


def to_percent(numerator: float, denominator: float) -> float:
    return round(100 * float(numerator / denominator), 2) if denominator else 0.0
