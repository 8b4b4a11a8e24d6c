"""The simplest baseline: logistic regression on TF-IDF vectors of token unigrams and bigrams."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from aspectgraph.models.attention import compute_position_weights, compute_saliency
from aspectgraph.models.base import Head, HeadDimensions, HeadInputs, HeadOutputs
from aspectgraph.schema import ABSENT, POLARITY_COUNT
from aspectgraph.settings import Settings
from aspectgraph.task import Task

_FEATURE_COUNT = 131_071  # a prime; n-grams are hashed, so the model stores no text
_BIGRAM_HASH_MULTIPLIER = 1_000_003
_L2_PENALTY = 1 / 3
_SATURATED_LOGIT = 10.0  # for a class that always occurs in training; negated if it never does
_MENTION_INDEX = POLARITY_COUNT  # a classifier outputs the polarity logits, then the mention logit
_LOGIT_COUNT = POLARITY_COUNT + 1
_NOT_MENTIONED = -1  # the negative class of mention detection, which has no logit


class Tfidf(Head):
    """One linear classifier per category, or a single one for all terms.

    For a term, each n-gram's count is weighted by its distance to the term.
    """

    can_detect_categories = True
    uses_gradient_descent = False

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        self.task = task
        self.position_reach = settings.model.position_reach
        self.classifier_count = len(task.categories) or 1
        self.idf = nn.Parameter(torch.ones(_FEATURE_COUNT))
        self.weight = nn.Parameter(torch.zeros(_FEATURE_COUNT, self.classifier_count, _LOGIT_COUNT))
        self.bias = nn.Parameter(torch.zeros(self.classifier_count, _LOGIT_COUNT))

    @torch.no_grad()
    def fit_batches(self, batches: Iterable[tuple[HeadInputs, np.ndarray]]) -> None:
        """Fit on the whole training set. A batch is its inputs and (batch, aspects) labels."""
        from sklearn.feature_extraction.text import TfidfTransformer

        count_batches, label_batches = [], []
        for inputs, batch_labels in batches:
            count_batches.append(self._count_ngrams(inputs))
            label_batches.append(batch_labels.reshape(-1, self.classifier_count))
        counts = sparse.vstack(count_batches)  # (reviews or terms, features)
        labels = np.vstack(label_batches)  # (reviews or terms, classifiers)

        nonempty_counts = counts[counts.getnnz(1) > 0]
        self.idf.copy_(torch.from_numpy(TfidfTransformer().fit(nonempty_counts).idf_))
        feature_indices = np.flatnonzero(counts.getnnz(0))  # the features that occur in training
        vectors = self._compute_tfidf(counts)[:, feature_indices]

        for classifier_index, gold_labels in enumerate(labels.T):
            is_mentioned = gold_labels != ABSENT
            unseen_polarities = np.setdiff1d(range(POLARITY_COUNT), gold_labels).tolist()
            self.bias[classifier_index, unseen_polarities] = -_SATURATED_LOGIT
            self._fit_logits(
                classifier_index, feature_indices, vectors[is_mentioned], gold_labels[is_mentioned]
            )
            if self.task.detects_categories:
                self.bias[classifier_index, _MENTION_INDEX] = -_SATURATED_LOGIT
                mention_targets = np.where(is_mentioned, _MENTION_INDEX, _NOT_MENTIONED)
                self._fit_logits(classifier_index, feature_indices, vectors, mention_targets)

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        vectors = self._compute_tfidf(self._count_ngrams(inputs))
        scores = vectors @ self.weight.detach().flatten(1).cpu().numpy()
        logits = self.bias.new_tensor(scores).view(len(inputs.ids), -1, _LOGIT_COUNT) + self.bias
        token_logits = self.weight[_hash_ngrams(inputs.ids)].sum(2).transpose(1, 2)
        return HeadOutputs(
            mention_logits=logits[..., _MENTION_INDEX] if self.task.detects_categories else None,
            polarity_logits=logits[..., :POLARITY_COUNT],
            attention=compute_saliency(token_logits, self._compute_token_weights(inputs)),
        )

    def _fit_logits(
        self,
        classifier_index: int,
        feature_indices: np.ndarray,
        vectors: sparse.csr_matrix,
        targets: np.ndarray,
    ) -> None:
        """Fit a logistic regression, and copy its coefficients into `weight` and `bias`.

        Args:
            classifier_index: The classifier to update.
            feature_indices: The feature of each column of `vectors`.
            vectors: The TF-IDF vectors.
            targets: For each vector, the index of the correct logit, or _NOT_MENTIONED.
        """
        from sklearn.linear_model import LogisticRegression

        classes = np.unique(targets)
        if len(classes) < 2:
            self.bias[classifier_index, classes[classes != _NOT_MENTIONED]] = _SATURATED_LOGIT
            return
        regression = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced")
        regression.fit(vectors, targets)
        # A binary regression has one row of coefficients, which belongs to the second class.
        logit_indices = classes[-len(regression.coef_) :]
        for row_index, logit_index in enumerate(logit_indices):
            coefficients = self.weight.new_tensor(regression.coef_[row_index])
            self.weight[feature_indices, classifier_index, logit_index] = coefficients
            self.bias[classifier_index, logit_index] = float(regression.intercept_[row_index])

    def _compute_token_weights(self, inputs: HeadInputs) -> Tensor:
        """Return (batch, 1, tokens) weights for categories, or (batch, terms, tokens) for terms."""
        mask = inputs.mask[:, None].float()
        if self.task.has_categories:
            return mask
        position_weights = compute_position_weights(inputs.distances, self.position_reach)
        return mask * position_weights * inputs.distances.isfinite()  # 0 for a padding term

    def _count_ngrams(self, inputs: HeadInputs) -> sparse.csr_matrix:
        """Return the weighted n-gram counts, with a row per review or per term."""
        ngram_weights, ngram_features = torch.broadcast_tensors(
            self._compute_token_weights(inputs)[..., None], _hash_ngrams(inputs.ids)[:, None]
        )  # (batch, 1 or terms, tokens, 2)
        weights = ngram_weights.flatten(0, 1).flatten(1).cpu().numpy()
        features = ngram_features.flatten(0, 1).flatten(1).cpu().numpy()
        row_indices, ngram_indices = weights.nonzero()
        values = weights[row_indices, ngram_indices]
        coordinates = row_indices, features[row_indices, ngram_indices]  # duplicates are summed
        return sparse.csr_matrix((values, coordinates), shape=(len(weights), _FEATURE_COUNT))

    def _compute_tfidf(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        from sklearn.preprocessing import normalize

        idf = self.idf.detach().cpu().numpy()
        return normalize(counts.log1p().multiply(idf).tocsr())


def _hash_ngrams(ids: Tensor) -> Tensor:
    """Return (batch, tokens, 2) feature indices: of each token, and of the bigram ending at it."""
    previous_ids = F.pad(ids + 1, (1, -1))  # offset by 1, so that 0 marks the start of the text
    bigram_hashes = ids + _BIGRAM_HASH_MULTIPLIER * previous_ids
    return torch.stack([ids, bigram_hashes], -1) % _FEATURE_COUNT
