"""Fit a model's calibration parameters on the dev split."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_expit, log_softmax

from aspectgraph.evaluation.metrics import compute_dev_score
from aspectgraph.evaluation.scoring import GoldLabels, score_split
from aspectgraph.evaluation.tuple_metrics import has_same_aspect
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.span_decoding import ExtractedOpinions
from aspectgraph.schema import ABSENT, POLARITY_COUNT, ReviewTuples

_TEMPERATURE_BOUNDS = (0.5, 5.0)  # a small dev split could otherwise drive it to zero
_PRIOR_WEIGHTS = np.arange(0, 0.85, 0.1).round(1).tolist()
_MENTION_THRESHOLDS = (0.5, 0.45, 0.4, 0.35, 0.3)
# With extraction, the threshold applies only to categories without an extracted opinion.
_FALLBACK_THRESHOLDS = (0.5, 0.7, 0.9, 0.97)
# A model trained on fewer reviews misses many spans in new text, which dev cannot show.
_MIN_REVIEWS_TO_RAISE_THRESHOLD = 3000


def fit_calibration(
    logits: Logits, gold: GoldLabels, class_counts: np.ndarray, has_pretrained_spans: bool = False
) -> Calibration:
    """Fit the temperatures by likelihood, then the decision rule by dev score.

    `class_counts` are the (aspects, classes) counts of the training split. With
    `has_pretrained_spans`, the mention threshold may be raised however small that split is.
    """
    is_mentioned = gold.labels != ABSENT
    calibration = Calibration(
        class_counts=class_counts.tolist(),
        mention_temperature=_fit_mention_temperature(logits.mention, is_mentioned),
        polarity_temperature=_fit_softmax_temperature(
            logits.polarity[is_mentioned], gold.labels[is_mentioned]
        ),
    )

    def search_grid(prior_weights: Sequence[float], thresholds: Sequence[float]) -> Calibration:
        candidates = (
            replace(calibration, prior_weight=prior_weight, mention_threshold=threshold)
            for prior_weight in prior_weights
            for threshold in thresholds
        )
        return max(
            candidates,
            key=lambda candidate: compute_dev_score(score_split(gold, logits, candidate).metrics),
        )

    if not (logits.extracted and gold.opinions):
        return search_grid(_PRIOR_WEIGHTS, _MENTION_THRESHOLDS)
    opinion_temperature = _fit_opinion_temperature(logits.extracted, gold.opinions)
    calibration = replace(calibration, opinion_temperature=opinion_temperature)
    has_few_reviews = class_counts[0].sum() < _MIN_REVIEWS_TO_RAISE_THRESHOLD
    can_raise_threshold = has_pretrained_spans or not has_few_reviews
    thresholds = _FALLBACK_THRESHOLDS if can_raise_threshold else _FALLBACK_THRESHOLDS[:1]
    # The two parameters are searched in turn, because extracted opinions are slower to score.
    threshold = search_grid([0.0], thresholds).mention_threshold
    calibration = search_grid(_PRIOR_WEIGHTS, [threshold])
    return replace(
        calibration, aspect_weights=_fit_aspect_weights(calibration, logits, gold.opinions)
    )


def _fit_aspect_weights(
    calibration: Calibration, logits: Logits, gold: ReviewTuples
) -> list[float]:
    """Fit a logistic regression of whether each extracted opinion has a correct aspect."""
    predicted_by_review = calibration.decode_labels(logits).opinions or ()
    is_correct = [
        any(has_same_aspect(opinion, gold_opinion) for gold_opinion in gold_opinions)
        for opinions, gold_opinions in zip(predicted_by_review, gold, strict=True)
        for opinion in opinions
        if opinion.term_span or opinion.opinion_span
    ]
    signed_features = (
        calibration.build_aspect_features(logits) * np.where(is_correct, 1, -1)[:, None]
    )
    initial_weights = np.array(calibration.aspect_weights)

    def compute_loss(weights: np.ndarray) -> float:
        # The penalty keeps the weights finite on a small or separable dev split.
        return (
            -log_expit(signed_features @ weights).sum() + ((weights - initial_weights) ** 2).sum()
        )

    return minimize(compute_loss, initial_weights).x.round(3).tolist()


def _fit_mention_temperature(logits: np.ndarray | None, is_mentioned: np.ndarray) -> float:
    if logits is None:
        return 1.0
    signed_logits = np.where(is_mentioned, logits, -logits)
    return _minimize_loss(lambda temperature: -log_expit(signed_logits / temperature).sum())


def _fit_opinion_temperature(
    extracted_by_review: Sequence[ExtractedOpinions], gold: ReviewTuples
) -> float:
    """Fit the polarity temperature on the opinions whose spans match a gold opinion exactly."""
    matched_logits, matched_labels = [], []
    for extracted, gold_opinions in zip(extracted_by_review, gold, strict=True):
        label_by_spans = {
            (opinion.term_span, opinion.opinion_span): opinion.label
            for opinion in gold_opinions
            if opinion.label != ABSENT
        }
        for pair, logits in zip(extracted.pairs, extracted.logits, strict=True):
            if pair in label_by_spans:
                matched_logits.append(logits[:POLARITY_COUNT])
                matched_labels.append(label_by_spans[pair])
    return _fit_softmax_temperature(
        np.array(matched_logits).reshape(-1, POLARITY_COUNT), np.array(matched_labels, int)
    )


def _fit_softmax_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    def compute_loss(temperature: float) -> float:
        return -log_softmax(logits / temperature, -1)[range(len(labels)), labels].sum()

    return _minimize_loss(compute_loss)


def _minimize_loss(compute_loss: Callable[[float], float]) -> float:
    """Return the temperature that minimizes `compute_loss`, or 1 if none improves on that."""
    optimum = minimize_scalar(compute_loss, bounds=_TEMPERATURE_BOUNDS, method="bounded")
    return round(float(optimum.x), 3) if optimum.fun < compute_loss(1.0) else 1.0
