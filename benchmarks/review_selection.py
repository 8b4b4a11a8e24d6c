"""Active learning by uncertainty and variety, to compare with random draws."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from aspectgraph.inference.results import Result


def compute_uncertainty(result: Result) -> float:
    """Return the expected number of opinions whose aspect or polarity is wrong."""
    return sum(
        1 - (opinion.p_aspect or 0) * (opinion.confidence or 0) for opinion in result.opinions
    )


def rank_texts(texts: Sequence[str], uncertainties: Sequence[float]) -> Iterator[int]:
    """Yield the indices of `texts` greedily, by uncertainty × novelty.

    Novelty is the sum of the log document frequencies of the character bigrams that no earlier
    text has, divided by the square root of the text's length, since long texts cost more to label.
    """
    bigram_sets = [set(pairwise(text.lower())) for text in texts]
    frequencies = Counter(bigram for bigrams in bigram_sets for bigram in bigrams)
    uncovered_weights = {bigram: math.log(count) for bigram, count in frequencies.items()}

    def compute_key(index: int) -> tuple[float, int]:
        novelty = math.fsum(uncovered_weights.get(bigram, 0) for bigram in bigram_sets[index])
        return -uncertainties[index] * novelty / math.sqrt(len(texts[index])), index

    # A score only falls, so a stale one is an upper bound and is recomputed only at the top.
    heap = sorted(map(compute_key, range(len(texts))))
    while heap:
        _, index = heapq.heappop(heap)
        key = compute_key(index)
        if heap and key > heap[0]:
            heapq.heappush(heap, key)
            continue
        yield index
        for bigram in bigram_sets[index]:
            uncovered_weights.pop(bigram, None)
