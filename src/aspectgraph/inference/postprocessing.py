"""Convert the model's outputs into public `Opinion` records."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits, ModelOutput
from aspectgraph.inference.evidence import find_attended_clauses, find_clause
from aspectgraph.inference.features import Example
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.schema import NEGATIVE, NEUTRAL, POLARITIES, POSITIVE, OpinionTuple, Span
from aspectgraph.text.clauses import split_clauses

_DECIMAL_COUNT = 4


class _ScoredOpinion(NamedTuple):
    opinion: OpinionTuple
    polarity_probabilities: list[float]
    aspect_probability: float | None


def build_opinions(
    metadata: ModelMetadata,
    requests: Sequence[PredictionRequest],
    outputs: Sequence[tuple[Example, ModelOutput]],
    assumed_categories: Sequence[str],
) -> list[list[Opinion]]:
    """Return each request's opinions, in the order of its terms or else in text order.

    Each of `assumed_categories` gets an opinion even if it is not detected.
    """
    if not requests:
        return []
    categories, calibration = metadata.task.categories, metadata.calibration
    assumed_indices = set(map(categories.index, assumed_categories))
    logits = Logits.stack(output.logits for _, output in outputs)
    node_scores = _NodeScores(calibration, logits)
    extracted_by_review = _score_extracted_opinions(calibration, logits)

    opinions_by_review = []
    for row, (request, (example, output)) in enumerate(zip(requests, outputs, strict=True)):
        clause_spans = split_clauses(request.text)
        with_evidence = [
            (scored, find_clause(clause_spans, _get_main_span(scored.opinion)))
            for scored in (extracted_by_review[row] if request.extracts_opinions else ())
        ]
        # Requested terms, and categories without an extracted opinion, use their own graph nodes.
        if request.term_spans:
            node_indices = list(map(sorted(request.term_spans).index, request.term_spans))
        else:
            candidates = sorted(assumed_indices.union(node_scores.detected_indices[row]))
            extracted_indices = {scored.opinion.category_index for scored, _ in with_evidence}
            node_indices = [index for index in candidates if index not in extracted_indices]
        if node_indices:
            attention = output.attention[node_indices]
            evidence_spans = find_attended_clauses(clause_spans, example.tokens.offsets, attention)
            for position, node_index in enumerate(node_indices):
                term_span = request.term_spans[position] if request.term_spans else None
                with_evidence.append(
                    (node_scores.score_node(row, node_index, term_span), evidence_spans[position])
                )

        if not request.term_spans:
            with_evidence.sort(key=lambda item: item[1])
        opinions_by_review.append(
            [
                _build_opinion(request.text, categories, scored, span)
                for scored, span in with_evidence
            ]
        )
    return opinions_by_review


def build_result(opinions: Sequence[Opinion], requested_categories: Sequence[str] | None) -> Result:
    """Return the result with the `opinions` on `requested_categories` in their order, or all."""
    if requested_categories is None:
        return Result(status="ok" if opinions else "no_opinion", opinions=tuple(opinions))
    selected_opinions: list[Opinion] = []
    unmentioned_aspects = []
    for category in requested_categories:
        if category_opinions := [opinion for opinion in opinions if opinion.aspect == category]:
            selected_opinions += category_opinions
        else:
            unmentioned_aspects.append(category)
    return Result(
        status="ok"
        if selected_opinions
        else "not_mentioned"
        if unmentioned_aspects
        else "no_opinion",
        opinions=tuple(selected_opinions),
        unmentioned_aspects=tuple(unmentioned_aspects),
    )


class _NodeScores:
    """The calibrated predictions for the aspect nodes of a batch."""

    def __init__(self, calibration: Calibration, logits: Logits) -> None:
        self._probabilities = calibration.compute_probabilities(logits)
        predictions = calibration.decode_aspects(self._probabilities)
        self._labels = predictions.polarity
        self.detected_indices: list[list[int]] = [[] for _ in logits.polarity]
        if predictions.mentioned is not None:
            for row, category_index in np.argwhere(predictions.mentioned).tolist():
                self.detected_indices[row].append(category_index)

    def score_node(self, row: int, node_index: int, term_span: Span | None) -> _ScoredOpinion:
        mention, polarity = self._probabilities
        return _ScoredOpinion(
            opinion=OpinionTuple(
                term_span=term_span,
                opinion_span=None,
                category_index=None if term_span else node_index,
                label=int(self._labels[row, node_index]),
            ),
            polarity_probabilities=polarity[row, node_index].round(_DECIMAL_COUNT).tolist(),
            aspect_probability=None
            if mention is None
            else round(float(mention[row, node_index]), _DECIMAL_COUNT),
        )


def _score_extracted_opinions(
    calibration: Calibration, logits: Logits
) -> list[list[_ScoredOpinion]]:
    if logits.extracted is None:
        return []
    opinions, polarity_probabilities = calibration.decode_opinions(logits.concatenate_extracted())
    scored_opinions = map(
        _ScoredOpinion,
        opinions,
        polarity_probabilities.round(_DECIMAL_COUNT).tolist(),
        calibration.compute_aspect_probabilities(logits).round(_DECIMAL_COUNT).tolist(),
        strict=True,
    )
    return [list(islice(scored_opinions, len(review.pairs))) for review in logits.extracted]


def _get_main_span(opinion: OpinionTuple) -> Span:
    return opinion.opinion_span or opinion.term_span or (0, 0)


def _build_opinion(
    text: str, categories: Sequence[str], scored: _ScoredOpinion, evidence_span: Span
) -> Opinion:
    opinion, probabilities = scored.opinion, scored.polarity_probabilities
    start, end = evidence_span
    term_start, term_end = opinion.term_span or (None, None)
    opinion_start, opinion_end = opinion.opinion_span or (None, None)
    term = text[term_start:term_end] if opinion.term_span else None
    category = None if opinion.category_index is None else categories[opinion.category_index]
    return Opinion(
        aspect=category or term or "",
        polarity=POLARITIES[opinion.label],
        confidence=probabilities[opinion.label],
        p_negative=probabilities[NEGATIVE],
        p_neutral=probabilities[NEUTRAL],
        p_positive=probabilities[POSITIVE],
        evidence=text[start:end],
        start=start,
        end=end,
        term=term,
        term_start=term_start,
        term_end=term_end,
        opinion=text[opinion_start:opinion_end] if opinion.opinion_span else None,
        opinion_start=opinion_start,
        opinion_end=opinion_end,
        p_aspect=scored.aspect_probability,
    )
