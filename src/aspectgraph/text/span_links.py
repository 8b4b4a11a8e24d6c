"""Candidate links between term spans and opinion spans, and their scores."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aspectgraph.schema import Span, shift_span

MAX_SPAN_TOKENS = 20
SPAN_TYPE_COUNT = 2  # term and opinion
_MAX_LINK_DISTANCE = 48  # tokens
_QUERY_WIDTH = 16
# Bucket edges for the signed token gap between the two spans, finer near zero.
_GAP_BUCKET_EDGES = np.array([-17, -9, -5, -3, -2, -1, 0, 1, 2, 4, 8, 16])
LINK_WIDTH = 2 * _QUERY_WIDTH + len(_GAP_BUCKET_EDGES) + 1


class SpanPair(NamedTuple):
    """The location of an opinion, in tokens or in characters. At least one span is set."""

    term_span: Span | None
    opinion_span: Span | None

    @property
    def spans(self) -> list[Span]:
        return [span for span in self if span]

    def shift_spans(self, offset: int) -> SpanPair:
        return SpanPair(*(shift_span(span, offset) for span in self))


def find_candidate_links(
    term_spans: Sequence[Span], opinion_spans: Sequence[Span]
) -> list[SpanPair]:
    """Pair each term with None and with every nearby span of the sorted `opinion_spans`."""
    links = []
    for term_span in term_spans:
        first = bisect_left(opinion_spans, (term_span[0] - _MAX_LINK_DISTANCE,))
        last = bisect_left(opinion_spans, (term_span[1] + _MAX_LINK_DISTANCE,))
        links += [
            SpanPair(term_span=term_span, opinion_span=opinion_span)
            for opinion_span in (None, *opinion_spans[first:last])
        ]
    return links


def index_links(links: Sequence[SpanPair]) -> np.ndarray:
    """Return (3, links) indices: the opinion's first token, the term's last, and the gap column.

    A term without an opinion span is linked to itself.
    """
    bounds = [
        (*term_span, *(opinion_span or term_span)) for term_span, opinion_span in links if term_span
    ]
    term_starts, term_ends, opinion_starts, opinion_ends = np.array(bounds, int).reshape(-1, 4).T
    gaps_after_term = np.maximum(0, opinion_starts - term_ends + 1)
    gaps_before_term = np.minimum(0, opinion_ends - term_starts - 1)
    gap_buckets = _GAP_BUCKET_EDGES.searchsorted(gaps_after_term + gaps_before_term)
    return np.stack([opinion_starts, term_ends - 1, 2 * _QUERY_WIDTH + gap_buckets])


def compute_link_logits[Array: Any](link_vectors: Array, link_indices: Array) -> Array:
    """Return q_i · k_j + g_i[gap bucket] for each (i, j, gap column) from `index_links`.

    `link_vectors` is a NumPy array or a tensor of (tokens, …, LINK_WIDTH) vectors [q; k; g].
    """
    query_tokens, key_tokens, gap_columns = link_indices
    queries = link_vectors[query_tokens, ..., :_QUERY_WIDTH]
    keys = link_vectors[key_tokens, ..., _QUERY_WIDTH : 2 * _QUERY_WIDTH]
    return (queries * keys).sum(-1) + link_vectors[query_tokens, ..., gap_columns]


def sort_pairs(pairs: Iterable[SpanPair]) -> list[SpanPair]:
    """Return the distinct `pairs` in text order."""
    return sorted(set(pairs), key=lambda pair: sorted(pair.spans))
