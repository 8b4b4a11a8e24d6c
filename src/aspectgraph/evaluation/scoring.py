"""Score a model's logits against gold labels. Training, the pipeline and the CLI all use this."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from aspectgraph.evaluation.metrics import Metrics, compute_metrics
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import Corpus, ReviewTuples


class GoldLabels(NamedTuple):
    labels: np.ndarray  # (reviews, aspects)
    opinions: ReviewTuples | None = None  # None if the task extracts no opinions

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> Self:
        opinions = corpus.build_tuples(range(len(corpus.reviews)))
        return cls(labels=corpus.build_labels(), opinions=opinions)


class ScoredSplit(NamedTuple):
    gold: GoldLabels
    logits: Logits
    predictions: Predictions
    metrics: Metrics


def score_split(
    gold: GoldLabels,
    logits: Logits,
    calibration: Calibration,
    focus_columns: Sequence[int] | None = (),
    category_indices: Sequence[int] = (),
) -> ScoredSplit:
    """Decode `logits` and compare the predictions with `gold`.

    Args:
        gold: The labels of the reviews in `logits`.
        logits: The model's stacked output.
        calibration: The model's calibration.
        focus_columns: The result of `select_focus_columns`.
        category_indices: The model's index of each gold category, if the two sets differ.
    """
    predictions = calibration.decode_labels(logits)
    if category_indices:
        predictions = predictions.select_categories(category_indices)
    metrics = compute_metrics(gold.labels, predictions, focus_columns, gold.opinions)
    return ScoredSplit(gold=gold, logits=logits, predictions=predictions, metrics=metrics)
