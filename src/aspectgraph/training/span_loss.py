"""The loss of opinion extraction: spans, links, and each opinion's polarity and category."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspectgraph.inference.span_decoding import build_opinion_graphs
from aspectgraph.models.base import Head, HeadOutputs
from aspectgraph.schema import CLASSES, POLARITY_COUNT, OpinionTuple, ReviewTuples, Span
from aspectgraph.text.batching import build_length_mask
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


class SpanTargets(NamedTuple):
    """The target probabilities of a micro-batch. Links and labels use the target spans."""

    spans: Tensor  # (batch, tokens, span length − 1, span type)
    span_mask: Tensor  # false for a span that runs past the end of its review
    link_indices: Tensor  # from `index_links`, into the flattened batch
    links: Tensor  # (links,)
    token_mask: Tensor  # this and the next two are the inputs of `classify_opinions`
    distances: Tensor
    edges: Tensor
    node_indices: Tensor  # (opinions,) into the flattened (batch, nodes) axes
    node_classes: Tensor  # (opinions, 3 + categories): polarity, then category


def build_span_targets(
    reviews: Sequence[TokenizedReview],
    opinions: ReviewTuples,
    category_count: int,
    class_probabilities: Sequence[np.ndarray | None] | None = None,
) -> SpanTargets:
    """Build the targets for each review's `opinions`.

    `class_probabilities` replaces their labels with one (opinions, 3 + categories) array of soft
    targets per review, except where an item is None.
    """
    token_counts = [review.token_count for review in reviews]
    padded_length = max(token_counts)
    spans = np.zeros((len(reviews), padded_length, MAX_SPAN_TOKENS, SPAN_TYPE_COUNT), np.float32)
    pairs_by_review, links, link_targets, node_classes = [], [], [], []
    for row, (tokens, review_opinions) in enumerate(zip(reviews, opinions, strict=True)):
        index_by_pair = _index_by_token_pair(tokens, review_opinions)
        pairs_by_review.append(list(index_by_pair))
        term_spans, opinion_spans = _collect_spans(list(index_by_pair))
        for span_type, typed_spans in enumerate((term_spans, opinion_spans)):
            for start, end in typed_spans:
                if end - start <= MAX_SPAN_TOKENS:
                    spans[row, start, end - start - 1, span_type] = 1
        for link in find_candidate_links(term_spans, opinion_spans):
            links.append(link.shift_spans(row * padded_length))
            link_targets.append(link in index_by_pair)
        classes = class_probabilities[row] if class_probabilities else None
        if classes is None:
            classes = _encode_one_hot(review_opinions, category_count)
        node_classes.append(classes[list(index_by_pair.values())])

    last_tokens = np.arange(padded_length)[:, None] + np.arange(MAX_SPAN_TOKENS)
    span_mask = last_tokens < np.array(token_counts)[:, None, None]
    graphs = build_opinion_graphs(pairs_by_review, token_counts)
    node_mask = build_length_mask(list(map(len, pairs_by_review)))
    return SpanTargets(
        spans=torch.from_numpy(spans),
        span_mask=torch.from_numpy(span_mask[..., None]),
        link_indices=torch.from_numpy(index_links(links)),
        links=torch.tensor(link_targets, dtype=torch.float32),
        token_mask=torch.from_numpy(graphs["mask"]),
        distances=torch.from_numpy(graphs["distances"]),
        edges=torch.from_numpy(graphs["edges"]),
        node_indices=torch.from_numpy(np.flatnonzero(node_mask)),
        node_classes=torch.from_numpy(np.concatenate(node_classes, dtype=np.float32)),
    )


def compute_span_loss(head: Head, outputs: HeadOutputs, targets: SpanTargets) -> Tensor:
    """Return the summed cross-entropy of spans, links, polarities and categories."""
    context, span_logits, link_vectors = outputs.context, outputs.span_logits, outputs.link_vectors
    assert context is not None and span_logits is not None and link_vectors is not None
    loss = F.binary_cross_entropy_with_logits(
        span_logits, targets.spans, weight=targets.span_mask.float(), reduction="sum"
    )
    if not len(targets.node_indices):
        return loss
    link_logits = compute_link_logits(link_vectors.flatten(0, 1), targets.link_indices)
    loss = loss + F.binary_cross_entropy_with_logits(link_logits, targets.links, reduction="sum")
    logits = head.classify_opinions(context, targets.token_mask, targets.distances, targets.edges)
    node_logits = logits.flatten(0, 1)[targets.node_indices]
    class_groups = node_logits.tensor_split([POLARITY_COUNT], -1)  # polarity, then category
    log_probabilities = torch.cat([group.log_softmax(-1) for group in class_groups], -1)
    return loss - (targets.node_classes * log_probabilities).sum()


def _encode_one_hot(opinions: Sequence[OpinionTuple], category_count: int) -> np.ndarray:
    """Return (opinions, 3 + categories) targets. A `conflict` term has no polarity target."""
    labels = np.array([opinion.label for opinion in opinions], int)
    categories = np.array([opinion.category_index or 0 for opinion in opinions], int)
    polarity_targets = np.eye(len(CLASSES), POLARITY_COUNT)[labels]
    return np.hstack([polarity_targets, categories[:, None] == np.arange(category_count)])


def _index_by_token_pair(
    tokens: TokenizedReview, opinions: Sequence[OpinionTuple]
) -> dict[SpanPair, int]:
    """Map token spans to indices into `opinions`, in text order. Of equal spans, the first wins."""
    index_by_pair: dict[SpanPair, int] = {}
    for index, opinion in enumerate(opinions):
        pair = SpanPair(
            term_span=opinion.term_span and tokens.to_token_span(opinion.term_span),
            opinion_span=opinion.opinion_span and tokens.to_token_span(opinion.opinion_span),
        )
        if pair.spans:
            index_by_pair.setdefault(pair, index)
    return {pair: index_by_pair[pair] for pair in sort_pairs(index_by_pair)}


def _collect_spans(pairs: list[SpanPair]) -> tuple[list[Span], list[Span]]:
    """Return the distinct term spans and the distinct opinion spans, sorted."""
    term_spans = {pair.term_span for pair in pairs if pair.term_span}
    opinion_spans = {pair.opinion_span for pair in pairs if pair.opinion_span}
    return sorted(term_spans), sorted(opinion_spans)
