"""The result of `train` and `evaluate`: the metrics, their uncertainty and the aspects' scores."""

import logging
from collections.abc import Sequence

import numpy as np

from aspectgraph.data.splits import hash_text
from aspectgraph.evaluation.bootstrap import (
    bootstrap_match_scores,
    bootstrap_scores,
    compute_interval,
)
from aspectgraph.evaluation.metrics import Metrics, compute_aspect_metrics
from aspectgraph.evaluation.scoring import ScoredSplit
from aspectgraph.evaluation.tuple_metrics import count_matches
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.schema import Corpus

logger = logging.getLogger(__name__)

# Resampling fewer reviews gives far too narrow an interval, such as 100 to 100.
MIN_BOOTSTRAP_REVIEWS = 20


def summarize_scores(
    scored: ScoredSplit, categories: Sequence[str], focus_columns: Sequence[int] | None
) -> Metrics:
    """Return the metrics of `scored` with three more keys.

    `reviews` is the number of scored reviews. `intervals` maps dotted metric names to 95%
    bootstrap intervals, and is empty below MIN_BOOTSTRAP_REVIEWS. `aspects` maps each of
    `categories` to its scores.
    """
    review_count = len(scored.gold.labels)
    has_intervals = review_count >= MIN_BOOTSTRAP_REVIEWS
    return scored.metrics | {
        "reviews": review_count,
        "intervals": _compute_intervals(scored, focus_columns) if has_intervals else {},
        "aspects": compute_aspect_metrics(scored.gold.labels, scored.predictions, categories),
    }


def warn_about_training_overlap(corpus: Corpus, metadata: ModelMetadata) -> None:
    text_hashes = np.array([hash_text(text) for text in corpus.texts], np.uint64)
    if overlap_count := np.isin(text_hashes, metadata.training_text_hashes).sum():
        logger.warning(
            "the model was trained on %d of these %d reviews, so the scores are too high",
            overlap_count,
            len(corpus.reviews),
        )


def _compute_intervals(
    scored: ScoredSplit, focus_columns: Sequence[int] | None
) -> dict[str, list[float]]:
    gold, predictions = scored.gold, scored.predictions
    resampled_scores = bootstrap_scores(gold.labels, [predictions], focus_columns)
    if gold.opinions and predictions.opinions:
        match_counts = count_matches(gold.opinions, predictions.opinions)
        resampled_scores |= bootstrap_match_scores([match_counts])
    return {
        name: compute_interval(scores)
        for name, scores in resampled_scores.items()
        if np.isfinite(scores).any()
    }
