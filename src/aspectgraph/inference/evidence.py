"""Select the clause that supports a prediction."""

from bisect import bisect_left

import numpy as np

from aspectgraph.schema import Span

# Without a limit, each opinion of a review without punctuation would repeat the whole review.
_MAX_CLAUSE_LENGTH = 500
_CONTEXT_LENGTH = 20


def find_attended_clauses(
    clause_spans: list[Span], token_offsets: np.ndarray, attention: np.ndarray
) -> list[Span]:
    """Return the clause with the most attention for each row of (aspects, tokens) `attention`."""
    aspect_count, clause_count = len(attention), len(clause_spans)
    token_starts, token_ends = token_offsets.T
    clause_starts = np.array([start for start, _ in clause_spans])
    # Trailing punctuation counts with its clause, since the encoder stores clause features there.
    clause_indices = np.maximum(clause_starts.searchsorted(token_ends) - 1, 0)
    text_attention = attention * (token_starts < token_ends)
    bins = clause_indices + clause_count * np.arange(aspect_count)[:, None]  # (aspects, tokens)
    totals = np.bincount(bins.ravel(), text_attention.ravel(), aspect_count * clause_count)
    return [clause_spans[index] for index in totals.reshape(-1, clause_count).argmax(1)]


def find_clause(clause_spans: list[Span], span: Span) -> Span:
    """Return the clause in which `span` starts or, if it is overlong, its part around `span`."""
    start, end = clause_spans[max(0, bisect_left(clause_spans, (span[0] + 1,)) - 1)]
    if end - start <= _MAX_CLAUSE_LENGTH or span[0] >= end:
        return start, end
    return max(start, span[0] - _CONTEXT_LENGTH), min(end, span[1] + _CONTEXT_LENGTH)
