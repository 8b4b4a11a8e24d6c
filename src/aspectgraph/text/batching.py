"""Batching by token count, which minimizes padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain
from typing import Any

import numpy as np

from aspectgraph.text.windows import TokenizedReview

_MIN_BATCHES_PER_THREAD = 3
_MIN_CONCURRENT_BATCH_TOKENS = 128


def batch_by_length(token_counts: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield batches of indices into `token_counts`, shortest sequences first.

    A padded batch has at most `max_tokens` tokens. A longer sequence forms its own batch.
    """
    batch: list[int] = []
    for index in sorted(range(len(token_counts)), key=token_counts.__getitem__):
        if batch and (len(batch) + 1) * token_counts[index] > max_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def map_batches[Output](
    process_batch: Callable[[list[int]], Iterable[Output]],
    token_counts: Sequence[int],
    max_tokens: int,
    thread_count: int = 1,
) -> list[Output]:
    """Return each sequence's output, from calling `process_batch` on batches of their indices.

    With several threads, the batches run concurrently, each in a copy of the caller's context.
    """
    if thread_count > 1:
        balanced_tokens = sum(token_counts) // (_MIN_BATCHES_PER_THREAD * thread_count)
        max_tokens = min(max_tokens, max(balanced_tokens, _MIN_CONCURRENT_BATCH_TOKENS))
    batches = list(batch_by_length(token_counts, max_tokens))
    if thread_count > 1 and len(batches) > 1:
        batches.reverse()  # a long sequence that started last would leave the other threads idle
        context = copy_context()
        with ThreadPoolExecutor(thread_count) as executor:
            batch_outputs = list(
                executor.map(lambda batch: context.copy().run(process_batch, batch), batches)
            )
    else:
        batch_outputs = list(map(process_batch, batches))
    output_by_index = dict(zip(chain(*batches), chain(*batch_outputs), strict=True))
    return [output_by_index[index] for index in range(len(token_counts))]


def pad_arrays(arrays: Sequence[np.ndarray], dtype: type = np.int64) -> np.ndarray:
    """Stack `arrays`, padding their first axis with trailing zeros."""
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    batch: np.ndarray = np.zeros(shape, dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)] = array
    return batch


def build_length_mask(lengths: Sequence[int]) -> np.ndarray:
    """Return a (len(lengths), max(lengths)) mask that is false on padding."""
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


def encode_windows[Array: Any](
    windows: Sequence[Any],
    max_tokens: int,
    encode_batch: Callable[[Any, np.ndarray], Array],
    pad_batch: Callable[[list[Any]], Any] = pad_arrays,
    thread_count: int = 1,
) -> list[Array]:
    """Return each window's (tokens, width) states from `encode_batch(padded_windows, mask)`."""
    token_counts = [len(window) for window in windows]

    def encode_indices(indices: list[int]) -> list[Array]:
        lengths = [token_counts[index] for index in indices]
        padded_windows = pad_batch([windows[index] for index in indices])
        padded_states = encode_batch(padded_windows, build_length_mask(lengths))
        return [states[:length] for states, length in zip(padded_states, lengths, strict=True)]

    return map_batches(encode_indices, token_counts, max_tokens, thread_count)


def encode_reviews[Array: Any](
    reviews: Sequence[TokenizedReview],
    max_tokens: int,
    encode_batch: Callable[[np.ndarray, np.ndarray], Array],
    concatenate: Callable[[list[Array]], Array],
    thread_count: int = 1,
) -> list[Array]:
    """Return each review's (tokens, width) states from `encode_batch(ids, mask)` on its windows."""
    windows = [window for review in reviews for window in review.split_ids_by_window()]
    window_states = iter(
        encode_windows(windows, max_tokens, encode_batch, thread_count=thread_count)
    )
    return [concatenate([next(window_states) for _ in review.window_lengths]) for review in reviews]
