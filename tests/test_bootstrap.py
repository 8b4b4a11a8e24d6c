"""Bootstrap intervals of a score, and of the difference between two models."""

import math

import numpy as np
import pytest

from aspectgraph.evaluation.bootstrap import bootstrap_scores, compute_interval
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import POLARITY_COUNT

REVIEW_COUNT = 400
GOLD_LABELS = np.arange(REVIEW_COUNT)[:, None] % POLARITY_COUNT  # one aspect
NORMAL_QUANTILE = 1.96  # for a 95% interval


def bootstrap_accuracy(error_counts, model_index=0, gold_labels=GOLD_LABELS):
    """Return the resampled accuracies of a model with one seed per item of `error_counts`.

    Each seed misclassifies that many reviews, starting from the first.
    """
    predictions_by_seed = []
    for error_count in error_counts:
        polarity = gold_labels.copy()
        polarity[:error_count] = (gold_labels[:error_count] + 1) % POLARITY_COUNT
        predictions_by_seed.append(Predictions(mentioned=None, polarity=polarity))
    scores = bootstrap_scores(
        gold_labels, predictions_by_seed, focus_columns=None, model_index=model_index
    )
    return scores["polarity.accuracy"]


def test_accuracy_interval_matches_binomial_interval():
    error_count = 80
    accuracy = 1 - error_count / REVIEW_COUNT
    margin = NORMAL_QUANTILE * math.sqrt(accuracy * (1 - accuracy) / REVIEW_COUNT)

    interval = compute_interval(bootstrap_accuracy([error_count]))

    expected = [100 * (accuracy - margin), 100 * (accuracy + margin)]
    assert interval == pytest.approx(expected, abs=0.4)


def test_bootstrap_resamples_whole_reviews():
    duplicated_labels = GOLD_LABELS.repeat(10, axis=1)  # more labels, but no more information

    interval = compute_interval(bootstrap_accuracy([80], gold_labels=duplicated_labels))

    assert interval == compute_interval(bootstrap_accuracy([80]))


def test_paired_interval_separates_models_with_overlapping_intervals():
    better_accuracies = bootstrap_accuracy([80])
    worse_accuracies = bootstrap_accuracy([90], model_index=1)
    true_difference = 100 * (90 - 80) / REVIEW_COUNT

    better_low, _ = compute_interval(better_accuracies)
    _, worse_high = compute_interval(worse_accuracies)
    difference_low, difference_high = compute_interval(better_accuracies - worse_accuracies)

    assert better_low < worse_high
    assert 0 < difference_low < true_difference < difference_high


def test_variance_between_seeds_widens_interval():
    equal_seeds_interval = compute_interval(bootstrap_accuracy([80, 80, 80]))
    varying_seeds_interval = compute_interval(bootstrap_accuracy([0, 80, 160]))

    assert np.ptp(varying_seeds_interval) > 3 * np.ptp(equal_seeds_interval)
