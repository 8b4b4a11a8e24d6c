"""Restore the text of a tokenized sentence, and locate tokens and words in it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from aspectgraph.schema import HAN_RANGE, Span
from aspectgraph.text.term_matching import WORD_BOUNDARY

_CJK_CHARACTER = rf"[{HAN_RANGE}\u3000-\u303f\uff00-\uffef]"  # Han, punctuation, full-width forms
CJK_SPACE_PATTERN = re.compile(rf"(?<={_CJK_CHARACTER}) | (?={_CJK_CHARACTER})")
_WORD_PIECE_PATTERN = re.compile(r"##(?=\w)")  # BERT's marker of a token that continues a word
# Per Han character. Word segmentation gives about 0.6 spaces, and natural text under 0.1.
_MIN_TOKENIZED_SPACE_RATIO = 0.25


class TokenizedText(NamedTuple):
    text: str
    token_spans: list[Span]

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> Self:
        """Join `tokens` with spaces, except next to Chinese characters and between word pieces."""
        text, token_spans = "", []
        for token in tokens:
            is_word_piece = bool(text and _WORD_PIECE_PATTERN.match(token))
            characters = token.removeprefix("##") if is_word_piece else token
            is_next_to_chinese = CJK_SPACE_PATTERN.search(f"{text[-1:]} {characters[0]}")
            if text and not (is_word_piece or is_next_to_chinese):
                text += " "
            token_spans.append((len(text), len(text) + len(characters)))
            text += characters
        return cls(text=text, token_spans=token_spans)

    @classmethod
    def from_characters(cls, text: str) -> Self:
        """Return `text` with each character as a token."""
        return cls(text=text, token_spans=[(index, index + 1) for index in range(len(text))])

    def get_span(self, first_index: int, last_index: int) -> Span:
        """Return the span from one token to another, inclusive.

        Raises:
            ValueError: The indices are out of range or out of order.
        """
        if not 0 <= first_index <= last_index < len(self.token_spans):
            raise ValueError(
                f"tokens {first_index} to {last_index} are not a span in a sentence of "
                f"{len(self.token_spans)} tokens"
            )
        return self.token_spans[first_index][0], self.token_spans[last_index][1]


def is_tokenized_chinese(sentences: Sequence[str]) -> bool:
    """Return whether a file's `sentences` have spaces between their Chinese words or characters."""
    content = "\n".join(sentences)
    han_count = len(re.findall(f"[{HAN_RANGE}]", content))
    space_count = len(CJK_SPACE_PATTERN.findall(content))
    return space_count >= _MIN_TOKENIZED_SPACE_RATIO * han_count > 0


def find_words(text: str, words: str) -> list[Span]:
    """Return the occurrences of `words`, ignoring case and spaces, preferring whole words."""
    pattern = r"\s*".join(map(re.escape, "".join(words.split())))
    whole_word_pattern = f"{WORD_BOUNDARY}{pattern}{WORD_BOUNDARY}"
    matches = list(re.finditer(whole_word_pattern, text, re.IGNORECASE))
    return [match.span() for match in matches or re.finditer(pattern, text, re.IGNORECASE)]
