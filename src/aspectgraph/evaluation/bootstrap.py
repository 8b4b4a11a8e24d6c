"""Bootstrap intervals for the mean score of several seeds, and for differences between models."""

from collections.abc import Sequence

import numpy as np

from aspectgraph.evaluation.metrics import compute_confusion_scores, count_confusions
from aspectgraph.evaluation.tuple_metrics import compute_match_scores
from aspectgraph.inference.predictions import Predictions

RESAMPLE_COUNT = 2000
_RESAMPLES_PER_CHUNK = 100  # bounds the memory of the (resamples, reviews) weights


def bootstrap_scores(
    gold_labels: np.ndarray,
    predictions_by_seed: Sequence[Predictions],
    focus_columns: Sequence[int] | None,
    model_index: int = 0,
) -> dict[str, np.ndarray]:
    """Return each score's mean over seeds, for every resample of both reviews and seeds.

    Whole reviews are resampled, because the labels within a review are correlated. Every
    `model_index` uses the same review resamples and independent seed resamples, so subtracting
    the results of two models gives a paired difference.
    """

    def resample_confusions(predicted_labels: np.ndarray) -> np.ndarray:
        label_pairs = zip(gold_labels[:, None], predicted_labels[:, None], strict=True)
        counts = np.stack([count_confusions(gold, predicted) for gold, predicted in label_pairs])
        return _sum_resamples(counts)

    scores_by_seed = [
        compute_confusion_scores(
            resample_confusions(predictions.polarity),
            None if predictions.mentioned is None else resample_confusions(predictions.labels),
            focus_columns,
        )
        for predictions in predictions_by_seed
    ]
    return _average_seeds(scores_by_seed, model_index)


def bootstrap_match_scores(
    counts_by_seed: Sequence[np.ndarray], model_index: int = 0
) -> dict[str, np.ndarray]:
    """Like `bootstrap_scores`, for the extraction metrics, from each seed's `count_matches`."""
    scores_by_seed = [compute_match_scores(_sum_resamples(counts)) for counts in counts_by_seed]
    return _average_seeds(scores_by_seed, model_index)


def compute_interval(resampled_scores: np.ndarray) -> list[float]:
    """Return the 95% percentile interval."""
    return np.nanpercentile(resampled_scores, [2.5, 97.5]).round(2).tolist()


def _sum_resamples(review_counts: np.ndarray) -> np.ndarray:
    """Sum (reviews, …) counts over each resample. Every call draws the same resamples."""
    generator = np.random.default_rng(0)
    review_counts = review_counts.astype(float)
    chunks = (
        _draw_counts(len(review_counts), _RESAMPLES_PER_CHUNK, generator)
        for _ in range(RESAMPLE_COUNT // _RESAMPLES_PER_CHUNK)
    )
    return np.concatenate([np.tensordot(weights, review_counts, 1) for weights in chunks])


def _draw_counts(
    item_count: int, resample_count: int, generator: np.random.Generator
) -> np.ndarray:
    """Return how often each item occurs in each resample, as (resamples, items)."""
    probabilities = np.full(item_count, 1 / item_count)
    return generator.multinomial(item_count, probabilities, resample_count).astype(float)


def _average_seeds(
    scores_by_seed: list[dict[str, np.ndarray]], model_index: int
) -> dict[str, np.ndarray]:
    seed_count, generator = len(scores_by_seed), np.random.default_rng([1, model_index])
    seed_weights = _draw_counts(seed_count, RESAMPLE_COUNT, generator) / seed_count
    return {
        name: (np.stack([scores[name] for scores in scores_by_seed], 1) * seed_weights).sum(1)
        for name in scores_by_seed[0]
    }
