"""Metrics from 0 to 100. A class without gold or predicted cases is excluded from every mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aspectgraph.data.catalogue import FOCUS_ASPECTS
from aspectgraph.errors import UserError
from aspectgraph.evaluation.tuple_metrics import compute_match_scores, count_matches
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import ABSENT, CLASSES, POLARITIES, POLARITY_COUNT, ReviewTuples

type Metrics = dict[str, Any]  # nested as in metrics/test.json

_DEFAULT_FOCUS_SIZE = 4


def count_confusions(gold_labels: np.ndarray, predicted_labels: np.ndarray) -> np.ndarray:
    """Return (aspects, gold class, predicted class) counts of two (reviews, aspects) arrays."""
    class_count, aspect_count = len(CLASSES), gold_labels.shape[1]
    bins = (np.arange(aspect_count) * class_count + gold_labels) * class_count + predicted_labels
    counts = np.bincount(bins.ravel(), minlength=aspect_count * class_count**2)
    return counts.reshape(aspect_count, class_count, class_count)


def compute_confusion_scores(
    polarity_confusions: np.ndarray,
    label_confusions: np.ndarray | None,
    focus_columns: Sequence[int] | None,
) -> dict[str, np.ndarray]:
    """Return the classification scores by dotted name; NaN where a score is undefined.

    Args:
        polarity_confusions: (…, aspects, gold, predicted) counts with the gold aspects given.
        label_confusions: The same with predicted mentions, or None without detection.
        focus_columns: The aspects of the focus scores, or None if the aspects are terms.
    """
    polarity_confusions = polarity_confusions[..., :POLARITY_COUNT, :POLARITY_COUNT]
    if label_confusions is None:
        label_confusions = np.zeros((*polarity_confusions.shape[:-2], len(CLASSES), len(CLASSES)))
    polarity_scores = _compute_polarity_scores(polarity_confusions)
    if focus_columns is None:
        polarity_scores["mean_aspect_f1"] *= np.nan
    focus_confusions = polarity_confusions[..., list(focus_columns or []), :, :]
    focus_scores = _compute_polarity_scores(focus_confusions)

    pooled = label_confusions.sum(-3)
    gold_mentions = pooled[..., :POLARITY_COUNT, :].sum((-2, -1))
    predicted_mentions = pooled[..., :POLARITY_COUNT].sum((-2, -1))
    correct_mentions = pooled[..., :POLARITY_COUNT, :POLARITY_COUNT].sum((-2, -1))
    return {
        **{f"polarity.{name}": score for name, score in polarity_scores.items()},
        **{f"focus.{name}": score for name, score in focus_scores.items()},
        "detection.f1": _to_percent(2 * correct_mentions, gold_mentions + predicted_mentions),
        "official_f1": _compute_mean_aspect_f1(label_confusions),
    }


def compute_metrics(
    gold_labels: np.ndarray,
    predictions: Predictions,
    focus_columns: Sequence[int] | None,
    gold_opinions: ReviewTuples | None = None,
) -> Metrics:
    """Return all scores, nested and rounded, with None where a score is undefined."""
    label_confusions = None
    if predictions.mentioned is not None:
        label_confusions = count_confusions(gold_labels, predictions.labels)
    polarity_confusions = count_confusions(gold_labels, predictions.polarity)
    scores = compute_confusion_scores(polarity_confusions, label_confusions, focus_columns)
    scores |= _compute_mixed_scores(gold_labels, predictions.polarity)
    if gold_opinions and predictions.opinions:
        match_counts = count_matches(gold_opinions, predictions.opinions)
    else:
        match_counts = count_matches([], [])
    scores |= compute_match_scores(match_counts.sum(0))

    metrics: Metrics = {}
    for dotted_name, score in scores.items():
        group_name, _, key = dotted_name.rpartition(".")
        group = metrics.setdefault(group_name, {}) if group_name else metrics
        group[key] = None if np.isnan(score) else round(float(score), 2)
    return metrics


def compute_aspect_metrics(
    gold_labels: np.ndarray, predictions: Predictions, categories: Sequence[str]
) -> dict[str, Metrics]:
    """Return the classification scores of each category."""
    metrics_by_category = {}
    for column, category in enumerate(categories):
        metrics = compute_metrics(
            gold_labels[:, [column]], predictions.select_categories([column]), [0]
        )
        del metrics["polarity"]["mean_aspect_f1"]
        metrics_by_category[category] = {
            "mentions": int((gold_labels[:, column] != ABSENT).sum()),
            **metrics["polarity"],
            "detection_f1": metrics["detection"]["f1"],
            "official_f1": metrics["official_f1"],
        }
    return metrics_by_category


def compute_dev_score(metrics: Metrics) -> float:
    """Return the objective of epoch selection, calibration and search: the mean over subtasks."""
    extraction = metrics["extraction"]
    optional_scores = (metrics["official_f1"], extraction["term_f1"], extraction["tuple_f1"])
    scores = [metrics["polarity"]["macro_f1"] or 0]
    scores += [score for score in optional_scores if score is not None]
    return round(sum(scores) / len(scores), 3)


def select_focus_columns(
    categories: Sequence[str], focus_names: Sequence[str], class_counts: np.ndarray
) -> list[int] | None:
    """Return the indices of the focus categories, or None if the aspects are terms.

    They are `focus_names`, else the catalogue's, else the most mentioned in `class_counts`.
    """
    if unknown_names := [name for name in focus_names if name not in categories]:
        aspect_names = ", ".join(categories) or "terms"
        raise UserError(f"unknown focus aspect {unknown_names[0]}; the aspects are {aspect_names}")
    if not categories:
        return None
    for names in (focus_names, *FOCUS_ASPECTS):
        if names and set(names) <= set(categories):
            return sorted({categories.index(name) for name in names})
    return np.argsort(class_counts[:, ABSENT], kind="stable")[:_DEFAULT_FOCUS_SIZE].tolist()


def _compute_mixed_scores(gold_labels: np.ndarray, polarity: np.ndarray) -> dict[str, np.ndarray]:
    """Score polarity on the reviews whose gold polarities differ.

    A model that copies one polarity to all aspects does well on the other reviews.
    """
    has_polarity = (gold_labels[..., None] == np.arange(POLARITY_COUNT)).any(1)
    is_mixed = has_polarity.sum(1) > 1
    confusions = count_confusions(gold_labels[is_mixed], polarity[is_mixed])
    scores = _compute_polarity_scores(confusions[:, :POLARITY_COUNT, :POLARITY_COUNT])
    return {f"mixed.{name}": scores[name] for name in ("macro_f1", "accuracy")}


def _compute_polarity_scores(confusions: np.ndarray) -> dict[str, np.ndarray]:
    pooled = confusions.sum(-3)
    class_f1 = _compute_class_f1(pooled)
    correct_counts = pooled.diagonal(0, -2, -1)
    return {
        "macro_f1": _average_defined(class_f1),
        "accuracy": _to_percent(correct_counts.sum(-1), pooled.sum((-2, -1))),
        "balanced_accuracy": _average_defined(_to_percent(correct_counts, pooled.sum(-1))),
        **{f"{name}_f1": class_f1[..., label] for label, name in enumerate(POLARITIES)},
        "mean_aspect_f1": _compute_mean_aspect_f1(confusions),
    }


def _compute_mean_aspect_f1(confusions: np.ndarray) -> np.ndarray:
    macro_f1_by_aspect = _average_defined(_compute_class_f1(confusions))
    return _average_defined(macro_f1_by_aspect)


def _compute_class_f1(confusions: np.ndarray) -> np.ndarray:
    return _to_percent(2 * confusions.diagonal(0, -2, -1), confusions.sum(-2) + confusions.sum(-1))


def _to_percent(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return 100 * numerator / np.where(denominator, denominator, np.nan)


def _average_defined(values: np.ndarray) -> np.ndarray:
    """Average the last axis without its NaNs. Unlike `np.nanmean`, it never warns."""
    return _to_percent(np.nansum(values, -1), np.isfinite(values).sum(-1)) / 100
