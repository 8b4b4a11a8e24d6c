"""Confidence intervals, hypothesis tests and regression for the report, in NumPy."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

SIGNIFICANCE_LEVEL = 0.05  # the family-wise error rate of one call to `compare_rates`
_Z_SCORE = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2)
_INCREASE_WEIGHT = 0.9  # the share of SIGNIFICANCE_LEVEL for increases; the rest is for decreases
_TOLERANCE = 1e-6


class Coefficients(NamedTuple):
    estimates: np.ndarray  # NaN for a feature whose effect the data cannot separate from others
    margins: np.ndarray  # half the width of each 95% confidence interval


def compute_wilson_interval(counts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the 95% Wilson intervals of `counts / sizes`; NaN for a size of 0."""
    sizes = np.where(sizes > 0, sizes, np.nan)
    z_squared = _Z_SCORE**2
    centers = (counts + z_squared / 2) / (sizes + z_squared)
    margins = _Z_SCORE * np.sqrt(counts * (1 - counts / sizes) + z_squared / 4)
    margins /= sizes + z_squared
    return np.clip(centers - margins, 0, 1), np.clip(centers + margins, 0, 1)


def compare_rates(
    group_counts: np.ndarray, group_sizes: np.ndarray, total_counts: np.ndarray, total_size: int
) -> np.ndarray:
    """Test whether each group's rate differs from the rate in the rest of the population.

    Each comparison is a pair of one-sided Fisher exact tests. Holm's weighted procedure corrects
    for all of them together. The weights are proportional to `total_counts`, so that many rare
    items cost a frequent one little power. They are valid because Fisher's test conditions on
    those totals.

    Args:
        group_counts: Per comparison, the events in its group.
        group_sizes: Per comparison, the size of its group.
        total_counts: Per comparison, the events in the population, at least 1.
        total_size: The size of the population.

    Returns:
        The adjusted p-value of each comparison.
    """
    log_factorials = np.log(np.arange(total_size + 1).clip(1)).cumsum()
    tail_probabilities = [
        _compute_hypergeometric_tails(count, size, total_count, log_factorials)
        for count, size, total_count in zip(group_counts, group_sizes, total_counts, strict=True)
    ]
    weights = np.outer(total_counts, [_INCREASE_WEIGHT, 1 - _INCREASE_WEIGHT])
    adjusted_p_values = adjust_p_values(np.ravel(tail_probabilities), weights.ravel())
    return adjusted_p_values.reshape(weights.shape).min(axis=1)


def adjust_p_values(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Apply Holm's step-down correction with positive `weights`."""
    weighted_p_values = p_values / weights
    order = np.argsort(weighted_p_values)
    remaining_weights = weights[order][::-1].cumsum()[::-1]
    adjusted_p_values = np.empty(len(order))
    adjusted_p_values[order] = np.maximum.accumulate(weighted_p_values[order] * remaining_weights)
    return adjusted_p_values.clip(max=1)


def fit_linear_regression(features: np.ndarray, targets: np.ndarray) -> Coefficients:
    """Fit least squares with an intercept, and return the features' coefficients.

    The intervals use HC3 standard errors, because ratings vary more among complaining reviews.
    """
    design = np.column_stack([np.ones(len(features)), features])  # (samples, 1 + features)
    gram_matrix = design.T @ design
    inverse = np.linalg.pinv(gram_matrix, rtol=_TOLERANCE**2, hermitian=True)
    influences = design @ inverse  # (samples, 1 + features)
    estimates = influences.T @ targets
    leverages = (influences * design).sum(axis=1)
    residuals = (targets - design @ estimates) / (1 - leverages).clip(_TOLERANCE)
    standard_errors = np.sqrt(residuals**2 @ influences**2)
    estimates[np.diag(inverse @ gram_matrix) < 1 - _TOLERANCE] = np.nan  # collinear features
    return Coefficients(estimates=estimates[1:], margins=_Z_SCORE * standard_errors[1:])


def _compute_hypergeometric_tails(
    count: int, size: int, total_count: int, log_factorials: np.ndarray
) -> tuple[float, float]:
    """Return P(X >= `count`) and P(X <= `count`) for the events X in a random group of `size`."""
    other_size = len(log_factorials) - 1 - size
    counts = np.arange(max(0, total_count - other_size), min(size, total_count) + 1)
    cells = [counts, size - counts, total_count - counts, other_size - total_count + counts]
    log_probabilities = -log_factorials[cells].sum(axis=0)  # up to a constant
    probabilities = np.exp(log_probabilities - log_probabilities.max())
    probabilities /= probabilities.sum()
    return probabilities[counts >= count].sum(), probabilities[counts <= count].sum()
