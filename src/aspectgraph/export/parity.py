"""Measure how closely an engine matches a reference engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aspectgraph.evaluation.scoring import GoldLabels, score_split
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Engine, Logits
from aspectgraph.inference.features import Example
from aspectgraph.text.batching import build_length_mask

_SAMPLE_TOKENS = 10_000  # a few seconds for a base-size encoder
_MAX_SAMPLE_LENGTH = 3000
_MIN_LABEL_AGREEMENT = 99
_MIN_TUPLE_F1 = 95


class ParityReport(NamedTuple):
    review_count: int
    min_token_count: int
    max_token_count: int
    label_agreement: float  # percent; a category's label is a polarity or "not mentioned"
    tuple_f1: float | None  # None if the task extracts no opinions
    max_probability_difference: float

    @property
    def is_acceptable(self) -> bool:
        has_matching_opinions = self.tuple_f1 is None or self.tuple_f1 >= _MIN_TUPLE_F1
        return self.label_agreement >= _MIN_LABEL_AGREEMENT and has_matching_opinions

    def to_record(self) -> dict[str, Any]:
        """Return the report with the keys that `export` prints and onnx.json stores."""
        return {
            "reviews": self.review_count,
            "shortest": self.min_token_count,
            "longest": self.max_token_count,
            "same_labels": self.label_agreement,
            "same_opinions": self.tuple_f1,
            "largest_gap": self.max_probability_difference,
        }


def sample_by_length(lengths: Sequence[int]) -> list[int]:
    """Return indices into `lengths`, evenly spaced from the shortest to the longest."""
    sorted_indices = sorted(range(len(lengths)), key=lengths.__getitem__)
    candidates = [index for index in sorted_indices if lengths[index] <= _MAX_SAMPLE_LENGTH]
    candidates = candidates or sorted_indices[:1]
    sample_size = 2 + round(_SAMPLE_TOKENS / np.mean([lengths[index] for index in candidates]))
    positions = np.unique(np.linspace(0, len(candidates) - 1, sample_size, dtype=int))
    return [candidates[position] for position in positions]


def compare_engines(
    reference: Engine, candidate: Engine, examples: Sequence[Example], calibration: Calibration
) -> ParityReport:
    reference_logits, candidate_logits = (
        Logits.stack(output.logits for output in engine.predict_batch(examples))
        for engine in (reference, candidate)
    )
    expected = calibration.decode_labels(reference_logits)
    gold = GoldLabels(labels=expected.labels, opinions=expected.opinions)
    scored = score_split(gold, candidate_logits, calibration, focus_columns=None)
    node_mask = build_length_mask([example.node_count for example in examples])
    is_same_label = (expected.labels == scored.predictions.labels)[node_mask]

    probability_pairs = zip(
        calibration.compute_probabilities(reference_logits),
        calibration.compute_probabilities(candidate_logits),
        strict=True,
    )
    differences = [abs(left - right).max() for left, right in probability_pairs if left is not None]
    token_counts = [example.token_count for example in examples]
    return ParityReport(
        review_count=len(examples),
        min_token_count=min(token_counts),
        max_token_count=max(token_counts),
        label_agreement=round(100 * float(is_same_label.mean()), 2),
        tuple_f1=scored.metrics["extraction"]["tuple_f1"],
        max_probability_difference=round(float(max(differences)), 5),
    )
