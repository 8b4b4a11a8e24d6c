"""Pair each review's gold opinions with the predicted ones, and classify the mismatches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from aspectgraph.evaluation.scoring import ScoredSplit
from aspectgraph.evaluation.tuple_metrics import has_overlapping_span, has_same_aspect
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.schema import ABSENT, POLARITIES, Annotation, Corpus, OpinionTuple, Span

# From the strictest to the loosest. A gold opinion is paired under the first rule that applies.
_MATCH_RULES: tuple[Callable[[OpinionTuple, OpinionTuple], bool], ...] = (
    OpinionTuple.__eq__,
    has_same_aspect,
    has_overlapping_span,
    lambda predicted, gold: (
        predicted.category_index == gold.category_index
        and not (predicted.term_span or predicted.opinion_span)
    ),
)


class Comparison(NamedTuple):
    gold: Annotation | None  # None if the prediction is spurious
    predicted: Annotation | None  # None if the opinion was missed
    error: str | None  # missed, spurious, aspect, polarity or span; None if there is no mistake
    confidence: float | None  # the model's probability of its mistake, if it has one


class _Confidence(NamedTuple):
    aspect: float
    polarity: float


type _ConfidenceBySpans = dict[tuple[Span | None, Span | None], _Confidence]


class _NodeProbabilities(NamedTuple):
    """The probabilities of one review's aspect nodes."""

    mention: np.ndarray | None  # (aspects,)
    polarity: np.ndarray  # (aspects, 3)

    def get_confidence(self, index: int, label: int) -> _Confidence:
        mention = 1.0 if self.mention is None else float(self.mention[index])
        return _Confidence(aspect=mention, polarity=float(self.polarity[index, label]))

    def get_absence_probability(self, index: int | None) -> float | None:
        return None if self.mention is None or index is None else 1 - float(self.mention[index])


def compare_reviews(
    corpus: Corpus, scored: ScoredSplit, calibration: Calibration, category_indices: Sequence[int]
) -> Iterator[list[Comparison]]:
    """Yield each review's comparisons: one per gold opinion, and one per spurious prediction.

    Args:
        corpus: The reviews that were scored.
        scored: Their labels and predictions.
        calibration: The model's calibration.
        category_indices: The model's index of each category of `corpus`.
    """
    mention, polarity = calibration.compute_probabilities(scored.logits)
    columns = list(category_indices) or slice(None)
    span_confidences = _compute_span_confidences(calibration, scored.logits)
    gold_opinions, predicted_opinions = scored.gold.opinions, scored.predictions.opinions
    predicted_labels = scored.predictions.labels
    for row, review in enumerate(corpus.reviews):
        nodes = _NodeProbabilities(
            mention=None if mention is None else mention[row, columns],
            polarity=polarity[row, columns],
        )
        categories = corpus.task.categories
        if gold_opinions and predicted_opinions:
            pairs = _match_opinions(gold_opinions[row], predicted_opinions[row])
            yield [
                _compare_opinions(gold, predicted, categories, nodes, span_confidences[row])
                for gold, predicted in pairs
            ]
        else:
            labels = zip(scored.gold.labels[row], predicted_labels[row], strict=True)
            keys: Sequence[str | Span] = categories or review.term_spans
            aspects = zip(keys, labels, strict=False)  # drops the padding of a term task
            yield [
                comparison
                for index, (aspect, label_pair) in enumerate(aspects)
                for comparison in _compare_aspect(
                    review.annotations, aspect, *label_pair, nodes, index
                )
            ]


def _compute_span_confidences(calibration: Calibration, logits: Logits) -> list[_ConfidenceBySpans]:
    if logits.extracted is None:
        return [{} for _ in logits.polarity]
    opinions, probabilities = calibration.decode_opinions(logits.concatenate_extracted())
    aspect_probabilities = calibration.compute_aspect_probabilities(logits).tolist()
    items = (
        (
            (opinion.term_span, opinion.opinion_span),
            _Confidence(aspect=aspect, polarity=polarity[opinion.label]),
        )
        for opinion, aspect, polarity in zip(
            opinions, aspect_probabilities, probabilities.tolist(), strict=True
        )
    )
    return [dict(islice(items, len(extracted.pairs))) for extracted in logits.extracted]


def _match_opinions(
    gold_opinions: Sequence[OpinionTuple], predicted_opinions: Sequence[OpinionTuple]
) -> list[tuple[OpinionTuple | None, OpinionTuple | None]]:
    """Return (gold, predicted) pairs in which every distinct opinion occurs once."""
    match_by_gold: dict[OpinionTuple, OpinionTuple | None] = dict.fromkeys(gold_opinions)
    unmatched = list(predicted_opinions)
    for is_match in _MATCH_RULES:
        for gold in [gold for gold, match in match_by_gold.items() if match is None]:
            if match := next((opinion for opinion in unmatched if is_match(opinion, gold)), None):
                match_by_gold[gold] = match
                unmatched.remove(match)
    return [*match_by_gold.items(), *((None, opinion) for opinion in unmatched)]


def _compare_opinions(
    gold: OpinionTuple | None,
    predicted: OpinionTuple | None,
    categories: Sequence[str],
    nodes: _NodeProbabilities,
    confidence_by_spans: _ConfidenceBySpans,
) -> Comparison:
    error, probability = None, None
    if gold and not predicted:
        error, probability = "missed", nodes.get_absence_probability(gold.category_index)
    elif predicted:
        spans = (predicted.term_span, predicted.opinion_span)
        confidence = confidence_by_spans.get(spans) or nodes.get_confidence(
            predicted.category_index or 0, predicted.label
        )
        if not gold:
            error, probability = "spurious", confidence.aspect
        elif gold.category_index != predicted.category_index:
            error, probability = "aspect", confidence.aspect
        elif gold.label not in (predicted.label, ABSENT):  # any polarity fits a `conflict` term
            error, probability = "polarity", confidence.polarity
        elif (gold.term_span, gold.opinion_span) != spans:
            error, probability = "span", confidence.aspect
    return Comparison(
        gold=gold and gold.to_annotation(categories),
        predicted=predicted and predicted.to_annotation(categories),
        error=error,
        confidence=probability,
    )


def _compare_aspect(
    annotations: Sequence[Annotation],
    aspect: str | Span,
    gold_label: int,
    predicted_label: int,
    nodes: _NodeProbabilities,
    node_index: int,
) -> list[Comparison]:
    """Compare the `annotations` of one category or term with the prediction of its node."""
    gold_annotations = [item for item in annotations if aspect in (item.category, item.term_span)]
    if gold_label == ABSENT and (nodes.mention is None or predicted_label == ABSENT):
        predicted, error, probability = None, None, None
    elif predicted_label == ABSENT:
        predicted, error, probability = None, "missed", nodes.get_absence_probability(node_index)
    else:
        predicted = Annotation(
            category=aspect if isinstance(aspect, str) else None,
            polarity=POLARITIES[predicted_label],
            term_span=None if isinstance(aspect, str) else aspect,
        )
        confidence = nodes.get_confidence(node_index, predicted_label)
        if gold_label == ABSENT:
            return [
                Comparison(
                    gold=None, predicted=predicted, error="spurious", confidence=confidence.aspect
                )
            ]
        is_correct = gold_label == predicted_label
        error, probability = (None, None) if is_correct else ("polarity", confidence.polarity)
    return [
        Comparison(gold=gold, predicted=predicted, error=error, confidence=probability)
        for gold in gold_annotations
    ]
