"""Tokenize a review into windows that fit the encoder, without truncation."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched, pairwise
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from aspectgraph.schema import Span
from aspectgraph.text.normalization import CLAUSE_ENDS, SENTENCE_ENDS, normalize_text

_SPECIAL_TOKEN_COUNT = 2  # a window's start and end token
_MIN_USUAL_TOKEN_COUNT = 32  # enough for one sentence
_TEXTS_PER_BATCH = 500
_SYMBOL_PATTERN = r"[\p{S}\x{1F000}-\x{1FAFF}]"
_BOUNDARY_PATTERNS = [re.compile(f"[{marks}]") for marks in (SENTENCE_ENDS, CLAUSE_ENDS)]


class TokenizedReview(NamedTuple):
    """A review's windows, concatenated. Every window has a start and an end token."""

    ids: np.ndarray  # (tokens,)
    offsets: np.ndarray  # (tokens, 2) character spans; empty for a start or end token
    window_lengths: list[int]

    @property
    def token_count(self) -> int:
        return len(self.ids)

    @property
    def has_text(self) -> bool:
        return self.token_count > _SPECIAL_TOKEN_COUNT

    @property
    def text_mask(self) -> np.ndarray:
        """A (tokens,) mask that is false on the start and end tokens."""
        window_ends = np.cumsum(self.window_lengths)
        mask = np.ones(self.token_count, bool)
        mask[window_ends - self.window_lengths] = mask[window_ends - 1] = False
        return mask

    def to_token_span(self, character_span: Span) -> Span:
        """Return the tokens that overlap `character_span`, or the next token if none does."""
        starts, ends = self.offsets.T
        first_token = min(int(ends.searchsorted(character_span[0], "right")), len(ends) - 1)
        return first_token, max(int(starts.searchsorted(character_span[1])), first_token + 1)

    def to_character_span(self, token_span: Span) -> Span:
        return self.offsets.item(token_span[0], 0), self.offsets.item(token_span[1] - 1, 1)

    def split_ids_by_window(self) -> list[np.ndarray]:
        boundaries = [0, *accumulate(self.window_lengths)]
        return [self.ids[start:end] for start, end in pairwise(boundaries)]


class TrainingLengths(NamedTuple):
    """The review lengths in a model's data. Span recall drops in much longer windows."""

    usual_token_count: int  # the 95th percentile
    max_token_count: int


class WindowTokenizer:
    def __init__(self, tokenizer: Tokenizer, window_size: int) -> None:
        """Wrap a copy of `tokenizer`. `window_size` includes the start and end token."""
        self._max_text_tokens = window_size - _SPECIAL_TOKEN_COUNT
        self._backend = backend = Tokenizer.from_str(tokenizer.to_str())
        backend.no_truncation()
        backend.no_padding()
        self._start_id, self._end_id = backend.encode("").ids
        backend.encode_special_tokens = True  # a literal [SEP] in a review is ordinary text
        if isinstance(backend.model, models.WordPiece):
            # Otherwise one unknown symbol turns the adjacent letters into [UNK] as well.
            symbol_splitter = pre_tokenizers.Split(Regex(_SYMBOL_PATTERN), "isolated")
            backend.pre_tokenizer = pre_tokenizers.Sequence(
                [backend.pre_tokenizer, symbol_splitter]
            )
        # Chinese BERT is case-sensitive but has almost no uppercase letters in its vocabulary.
        unknown_token = getattr(backend.model, "unk_token", None)
        self._lowercase = unknown_token in backend.encode("Wifi OK").tokens

    def tokenize(
        self, texts: Iterable[str], training_lengths: TrainingLengths | None = None
    ) -> Iterator[TokenizedReview]:
        """Tokenize `texts` lazily.

        A review longer than `training_lengths.max_token_count` is split into windows of
        `training_lengths.usual_token_count` tokens.
        """
        for batch in batched(texts, _TEXTS_PER_BATCH):
            normalized_texts = [normalize_text(text, self._lowercase) for text in batch]
            # A blank review has no tokens, although some tokenizers would keep its spaces.
            normalized_texts = [text if text.strip() else "" for text in normalized_texts]
            encodings = self._backend.encode_batch(normalized_texts, add_special_tokens=False)
            for text, encoding in zip(batch, encodings, strict=True):
                yield self._build_windows(text, encoding, training_lengths)

    def _build_windows(
        self, text: str, encoding: Encoding, training_lengths: TrainingLengths | None
    ) -> TokenizedReview:
        text_ids, text_offsets = encoding.ids, encoding.offsets
        max_tokens = self._max_text_tokens
        if training_lengths and len(text_ids) > training_lengths.max_token_count:
            max_tokens = min(max_tokens, training_lengths.usual_token_count)

        ids, offsets, window_lengths = [], [], []
        for start, end in split_into_windows(text, text_offsets, max_tokens):
            start_offset = text_offsets[start][0] if text_offsets else 0
            end_offset = text_offsets[end - 1][1] if text_offsets else 0
            ids += [self._start_id, *text_ids[start:end], self._end_id]
            offsets += [(start_offset,) * 2, *text_offsets[start:end], (end_offset,) * 2]
            window_lengths.append(end - start + _SPECIAL_TOKEN_COUNT)
        return TokenizedReview(
            ids=np.array(ids, np.int32),
            offsets=np.array(offsets, np.int32),
            window_lengths=window_lengths,
        )


def measure_training_lengths(reviews: Iterable[TokenizedReview]) -> TrainingLengths:
    token_counts = [int(review.text_mask.sum()) for review in reviews]
    return TrainingLengths(
        usual_token_count=max(_MIN_USUAL_TOKEN_COUNT, int(np.percentile(token_counts, 95))),
        max_token_count=max(token_counts),
    )


def split_into_windows(text: str, offsets: Sequence[Span], max_tokens: int) -> Iterator[Span]:
    """Yield token ranges of at most `max_tokens` that cover `offsets`.

    A range ends at a sentence end if possible, otherwise at a clause end, otherwise anywhere.
    """
    start = 0
    if len(offsets) > max_tokens:
        # A line break has no token, so a delimiter belongs to the last token that starts by it.
        token_starts = [token_start for token_start, _ in offsets]
        boundaries_by_priority = [
            [bisect_right(token_starts, match.start()) for match in pattern.finditer(text)]
            for pattern in _BOUNDARY_PATTERNS
        ]
        while len(offsets) - start > max_tokens:
            end = _find_window_end(boundaries_by_priority, start, max_tokens)
            yield start, end
            start = end
    yield start, len(offsets)


def _find_window_end(boundaries_by_priority: list[list[int]], start: int, max_tokens: int) -> int:
    for boundaries in boundaries_by_priority:
        reachable_count = bisect_right(boundaries, start + max_tokens)
        # A boundary in the first half would leave the window with too little context.
        if reachable_count and boundaries[reachable_count - 1] > start + max_tokens // 2:
            return boundaries[reachable_count - 1]
    return start + max_tokens
