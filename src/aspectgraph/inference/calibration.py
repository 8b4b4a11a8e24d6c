"""Convert logits into calibrated probabilities and labels, with parameters fitted on dev."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from aspectgraph.inference.engine import Logits
from aspectgraph.inference.predictions import Predictions
from aspectgraph.inference.span_decoding import ExtractedOpinions
from aspectgraph.schema import NEUTRAL, POLARITY_COUNT, OpinionTuple, merge_labels


class Probabilities(NamedTuple):
    mention: np.ndarray | None  # (…, aspects) P(mentioned)
    polarity: np.ndarray  # (…, aspects, 3) P(polarity | mentioned)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    class_counts: list[list[int]]  # (aspects, classes) in the training split
    mention_temperature: float = 1.0
    polarity_temperature: float = 1.0
    prior_weight: float = 0.0  # the label is argmax(log p − prior_weight · log prior)
    mention_threshold: float = 0.5
    opinion_temperature: float = 1.0  # for the polarity of an extracted opinion
    aspect_weights: Sequence[float] = (1.0, 0.0, 0.0, 0.0)  # of `build_aspect_features`

    def compute_probabilities(self, logits: Logits) -> Probabilities:
        polarity = self._softmax_polarity(logits.polarity / self.polarity_temperature)
        if logits.mention is None:
            return Probabilities(mention=None, polarity=polarity)
        mention_logits = logits.mention / self.mention_temperature + self._category_mask
        return Probabilities(mention=_compute_sigmoid(mention_logits), polarity=polarity)

    def decode_aspects(self, probabilities: Probabilities) -> Predictions:
        """Return the labels of the aspect nodes, ignoring extracted opinions."""
        mention = probabilities.mention
        return Predictions(
            mentioned=None if mention is None else mention >= self.mention_threshold,
            polarity=self._select_polarity(probabilities.polarity),
        )

    def decode_opinions(
        self, extracted: ExtractedOpinions
    ) -> tuple[list[OpinionTuple], np.ndarray]:
        """Return the labelled opinions and their (opinions, 3) polarity probabilities."""
        polarity_logits, category_logits = np.hsplit(extracted.logits, [POLARITY_COUNT])
        probabilities = self._softmax_polarity(polarity_logits / self.opinion_temperature)
        labels = self._select_polarity(probabilities).tolist()
        category_indices = [None] * len(labels)
        if category_logits.size:
            category_indices = (category_logits + self._category_mask).argmax(-1).tolist()
        opinions = [
            OpinionTuple(
                term_span=pair.term_span,
                opinion_span=pair.opinion_span,
                category_index=category_index,
                label=label,
            )
            for pair, category_index, label in zip(
                extracted.pairs, category_indices, labels, strict=True
            )
        ]
        return opinions, probabilities

    def build_aspect_features(self, logits: Logits) -> np.ndarray:
        """Return (opinions, 4) features that predict whether an extracted aspect is correct.

        They are the log-odds of the category, the span logit, the category's mention logit, and
        a constant. Without categories, only the span logit and the constant are set.
        """
        extracted = logits.concatenate_extracted()
        features = np.zeros((len(extracted.pairs), len(self.aspect_weights)))
        features[:, -1] = 1
        if logits.mention is None:
            features[:, 0] = extracted.span_logits
            return features
        category_logits = extracted.logits[:, POLARITY_COUNT:] + self._category_mask
        confidence = compute_softmax(category_logits).max(-1).clip(max=1 - 1e-6)
        opinion_counts = [len(review.pairs) for review in logits.extracted or ()]
        review_indices = np.repeat(np.arange(len(opinion_counts)), opinion_counts)
        features[:, 0] = np.log(confidence / (1 - confidence))
        features[:, 1] = extracted.span_logits
        features[:, 2] = logits.mention[review_indices, category_logits.argmax(-1)]
        return features

    def compute_aspect_probabilities(self, logits: Logits) -> np.ndarray:
        """Return P(the aspect is correct) for all extracted opinions in the stacked `logits`."""
        return _compute_sigmoid(self.build_aspect_features(logits) @ self.aspect_weights)

    def decode_labels(self, logits: Logits) -> Predictions:
        """Decode the stacked `logits` of several reviews.

        Extracted opinions override the label of their category's node. A detected category
        without an extracted opinion becomes an opinion without spans.
        """
        predictions = self.decode_aspects(self.compute_probabilities(logits))
        if logits.extracted is None:
            return predictions
        all_opinions = iter(self.decode_opinions(logits.concatenate_extracted())[0])
        opinions_by_review = [
            list(islice(all_opinions, len(extracted.pairs))) for extracted in logits.extracted
        ]
        if predictions.mentioned is not None:
            for row, opinions in enumerate(opinions_by_review):
                _reconcile_review(opinions, predictions.mentioned[row], predictions.polarity[row])
        return predictions._replace(opinions=opinions_by_review)

    @cached_property
    def _polarity_counts(self) -> np.ndarray:
        return np.array(self.class_counts)[:, :POLARITY_COUNT]

    @cached_property
    def _polarity_mask(self) -> np.ndarray:
        """Additive logit mask that excludes the polarities missing from the training split."""
        return np.where(self._polarity_counts.any(axis=0), 0, -np.inf)

    @cached_property
    def _category_mask(self) -> np.ndarray:
        """Additive logit mask that excludes the categories missing from the training split."""
        return np.where(self._polarity_counts.any(axis=1), 0, -np.inf)

    @cached_property
    def _weighted_prior(self) -> np.ndarray:
        return (self._polarity_counts.sum(0) + 1) ** self.prior_weight

    def _softmax_polarity(self, logits: np.ndarray) -> np.ndarray:
        return compute_softmax(logits + self._polarity_mask)

    def _select_polarity(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities / self._weighted_prior).argmax(-1)


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    # Importing scipy.special would take a quarter of a compact model's startup time.
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def _compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2  # this form cannot overflow


def _reconcile_review(
    opinions: list[OpinionTuple], mentioned: np.ndarray, polarity: np.ndarray
) -> None:
    """Make one review's `opinions` and its (categories,) arrays agree, in place."""
    category_labels = ((opinion.category_index, opinion.label) for opinion in opinions)
    label_by_category = merge_labels(category_labels, NEUTRAL)
    opinions += [
        OpinionTuple(
            term_span=None, opinion_span=None, category_index=index, label=int(polarity[index])
        )
        for index in np.flatnonzero(mentioned).tolist()
        if index not in label_by_category
    ]
    for index, label in label_by_category.items():
        mentioned[index] = True
        polarity[index] = label
