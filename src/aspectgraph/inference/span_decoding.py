"""Decode the span head's scores into opinions, and classify them as graph nodes."""

from bisect import insort
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aspectgraph.inference.features import Example, compute_anchor_distances
from aspectgraph.schema import POLARITY_COUNT, Span
from aspectgraph.text.batching import batch_by_length, build_length_mask, pad_arrays
from aspectgraph.text.span_links import (
    MAX_SPAN_TOKENS,
    SPAN_TYPE_COUNT,
    SpanPair,
    compute_link_logits,
    find_candidate_links,
    index_links,
    sort_pairs,
)
from aspectgraph.text.windows import TokenizedReview

# `Network.classify_opinions` on NumPy arrays, in any engine.
type OpinionClassifier = Callable[[dict[str, np.ndarray]], np.ndarray]

_MIN_SPAN_LOGIT = 0.0  # a lower threshold reduces tuple F1 on dev
_MAX_GRAPH_NODES = 32  # more opinions are split into segments, which keeps the time linear
_SEGMENT_MARGIN_TOKENS = 32
_MAX_BATCH_TOKENS = 4096


class ExtractedOpinions(NamedTuple):
    pairs: list[SpanPair]  # in characters
    logits: np.ndarray  # (opinions, 3 + categories): polarity logits, then category logits
    span_logits: np.ndarray  # (opinions,) of the opinion span, or of the term if there is none


class _Segment(NamedTuple):
    """A token range of one review whose opinions form one graph."""

    review_index: int
    start: int
    end: int
    pairs: list[SpanPair]  # in tokens, relative to `start`


def extract_opinions(
    examples: Sequence[Example],
    head_outputs: dict[str, np.ndarray],
    classify_opinions: OpinionClassifier,
) -> list[ExtractedOpinions]:
    """Return the opinions of each example in a batch, from that batch's `head_outputs`."""
    reviews = [example.tokens for example in examples]
    pairs_by_review = decode_span_pairs(reviews, head_outputs["spans"], head_outputs["links"])
    segments = [
        segment
        for row, pairs in enumerate(pairs_by_review)
        for segment in _split_segments(row, pairs, examples[row].token_count)
    ]
    segment_logits = _classify_segments(segments, head_outputs["context"], classify_opinions)

    category_count = head_outputs["mention"].shape[1] if "mention" in head_outputs else 0
    empty_logits = np.empty((0, POLARITY_COUNT + category_count), np.float32)
    logits_by_review = [[empty_logits] for _ in examples]
    for segment, logits in zip(segments, segment_logits, strict=True):
        logits_by_review[segment.review_index].append(logits)
    extracted = []
    for tokens, pairs, logit_arrays, span_logits in zip(
        reviews, pairs_by_review, logits_by_review, head_outputs["spans"], strict=True
    ):
        opinions = ExtractedOpinions(
            pairs=[_to_character_pair(pair, tokens) for pair in pairs],
            logits=np.concatenate(logit_arrays),
            span_logits=np.array([_get_span_logit(pair, span_logits) for pair in pairs]),
        )
        extracted.append(opinions)
    return extracted


def _get_span_logit(pair: SpanPair, span_logits: np.ndarray) -> float:
    start, end = pair.spans[-1]
    return span_logits.item(start, end - start - 1, int(pair.opinion_span is not None))


def decode_span_pairs(
    reviews: Sequence[TokenizedReview], span_logits: np.ndarray, link_vectors: np.ndarray
) -> list[list[SpanPair]]:
    """Return the opinions of each review in a padded batch, as token spans in text order."""
    spans_by_review = _select_spans(reviews, span_logits)
    candidates_by_review = [find_candidate_links(*spans) for spans in spans_by_review]
    link_indices = index_links([link for links in candidates_by_review for link in links])
    # All links are scored at once, with token indices into the flattened batch.
    batch_size, padded_length, *vector_shape = link_vectors.shape
    link_counts = list(map(len, candidates_by_review))
    link_indices[:2] += np.repeat(np.arange(batch_size) * padded_length, link_counts)
    link_logits = compute_link_logits(link_vectors.reshape(-1, *vector_shape), link_indices)
    is_linked = iter((link_logits.sum(-1) > 0).tolist())
    return [
        _build_pairs([link for link in candidates if next(is_linked)], opinion_spans)
        for candidates, (_, opinion_spans) in zip(
            candidates_by_review, spans_by_review, strict=True
        )
    ]


def _build_pairs(links: list[SpanPair], opinion_spans: list[Span]) -> list[SpanPair]:
    """Return the linked spans, the unlinked opinion spans, and terms linked only to themselves."""
    complete_pairs = [link for link in links if link.opinion_span]
    linked_terms = {pair.term_span for pair in complete_pairs}
    linked_opinions = {pair.opinion_span for pair in complete_pairs}
    term_only_pairs = [link for link in links if link.term_span not in linked_terms]
    opinion_only_pairs = [
        SpanPair(term_span=None, opinion_span=span)
        for span in opinion_spans
        if span not in linked_opinions
    ]
    return sort_pairs(complete_pairs + term_only_pairs + opinion_only_pairs)


def build_opinion_graphs(
    pairs_by_review: Sequence[Sequence[SpanPair]], token_counts: list[int]
) -> dict[str, np.ndarray]:
    """Return padded graph inputs in which each opinion is a node anchored on its own tokens.

    Consecutive opinions are connected, as the terms of a term task are.
    """
    token_mask = build_length_mask(token_counts)
    node_mask = build_length_mask([len(pairs) for pairs in pairs_by_review])
    anchor_mask = np.zeros((*node_mask.shape, token_mask.shape[1]), bool)
    for row, pairs in enumerate(pairs_by_review):
        for node_index, pair in enumerate(pairs):
            for start, end in pair.spans:
                anchor_mask[row, node_index, start:end] = True
    node_indices = np.arange(node_mask.shape[1])
    is_consecutive = abs(node_indices[:, None] - node_indices) == 1
    return {
        "mask": token_mask,
        "distances": compute_anchor_distances(anchor_mask),
        "edges": is_consecutive & node_mask[:, None] & node_mask[..., None],
    }


def _select_spans(
    reviews: Sequence[TokenizedReview], span_logits: np.ndarray
) -> list[list[list[Span]]]:
    """Return each review's term spans and opinion spans, sorted.

    Overlapping spans of one type are resolved by score.
    """
    flat_indices = np.flatnonzero(span_logits > _MIN_SPAN_LOGIT)
    flat_indices = flat_indices[span_logits.take(flat_indices).argsort()[::-1]]
    rows, first_tokens, extra_counts, span_types = np.unravel_index(flat_indices, span_logits.shape)
    # Start, end and padding tokens have empty character spans, and so cannot bound a span.
    offsets = np.zeros((len(reviews), span_logits.shape[1] + MAX_SPAN_TOKENS, 2), int)
    for row, review in enumerate(reviews):
        offsets[row, : review.token_count] = review.offsets
    end_tokens = first_tokens + extra_counts + 1
    starts, first_token_ends = offsets[rows, first_tokens].T
    last_token_starts, ends = offsets[rows, end_tokens - 1].T
    is_valid = (starts < first_token_ends) & (last_token_starts < ends)
    candidates = np.stack([rows, span_types, first_tokens, end_tokens, starts, ends], 1)[is_valid]

    spans: list[list[list[Span]]] = [[[] for _ in range(SPAN_TYPE_COUNT)] for _ in reviews]
    # Overlap is tracked by character, because several tokens can cover the same one.
    occupied: set[tuple[int, int, int]] = set()
    for row, span_type, first_token, end_token, start, end in candidates.tolist():
        characters = [(row, span_type, offset) for offset in range(start, end)]
        if occupied.isdisjoint(characters):
            occupied.update(characters)
            insort(spans[row][span_type], (first_token, end_token))
    return spans


def _split_segments(review_index: int, pairs: list[SpanPair], token_count: int) -> list[_Segment]:
    if not pairs:
        return []
    if len(pairs) <= _MAX_GRAPH_NODES:
        return [_Segment(review_index=review_index, start=0, end=token_count, pairs=pairs)]
    segments = []
    for first_index in range(0, len(pairs), _MAX_GRAPH_NODES):
        segment_pairs = pairs[first_index : first_index + _MAX_GRAPH_NODES]
        bounds = [bound for pair in segment_pairs for span in pair.spans for bound in span]
        start = max(0, min(bounds) - _SEGMENT_MARGIN_TOKENS)
        segment = _Segment(
            review_index=review_index,
            start=start,
            end=min(token_count, max(bounds) + _SEGMENT_MARGIN_TOKENS),
            pairs=[pair.shift_spans(-start) for pair in segment_pairs],
        )
        segments.append(segment)
    return segments


def _classify_segments(
    segments: list[_Segment], context: np.ndarray, classify_opinions: OpinionClassifier
) -> list[np.ndarray]:
    """Return the (opinions, 3 + categories) logits of each segment."""
    token_counts = [segment.end - segment.start for segment in segments]
    logits_by_index: dict[int, np.ndarray] = {}
    for indices in batch_by_length(token_counts, _MAX_BATCH_TOKENS):
        batch = [segments[index] for index in indices]
        states = [context[segment.review_index, segment.start : segment.end] for segment in batch]
        inputs = build_opinion_graphs([segment.pairs for segment in batch], list(map(len, states)))
        batch_logits = classify_opinions({"context": pad_arrays(states, np.float32)} | inputs)
        for index, logits in zip(indices, batch_logits, strict=True):
            logits_by_index[index] = logits[: len(segments[index].pairs)]
    return [logits_by_index[index] for index in range(len(segments))]


def _to_character_pair(pair: SpanPair, tokens: TokenizedReview) -> SpanPair:
    return SpanPair(*(span and tokens.to_character_span(span) for span in pair))
