"""Character normalization and phrase splitting. Both preserve character offsets."""

import re
import string
from functools import cache

from opencc import OpenCC

SENTENCE_ENDS = "。！？!?…\n\r"
CLAUSE_ENDS = SENTENCE_ENDS + "，；～,;~."

_FULL_WIDTH_OFFSET = 0xFEE0
_FULL_WIDTH_TO_ASCII = {
    ord(character) + _FULL_WIDTH_OFFSET: character
    for character in string.ascii_letters + string.digits
}
# Zero-width characters become spaces, which every tokenizer skips.
_ZERO_WIDTH_TO_SPACE = dict.fromkeys(
    map(ord, "\u200b\u200c\u200d\u2060\ufeff\ufe0e\ufe0f\x00"), " "
)
_SURROGATE_TO_REPLACEMENT = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
_TRANSLATION_TABLE = _FULL_WIDTH_TO_ASCII | _ZERO_WIDTH_TO_SPACE | _SURROGATE_TO_REPLACEMENT
_ASCII_TO_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

_MAX_PHRASE_LENGTH = 120  # HanLP's published models were trained on sentences about this long
_PHRASE_PATTERN = re.compile(
    rf"[^\s{SENTENCE_ENDS}]{{1,{_MAX_PHRASE_LENGTH}}}[。！？!?…]{{0,6}}|[。！？!?…]{{1,6}}"
)


@cache
def _get_simplified_converter() -> OpenCC:
    return OpenCC("t2s")


def normalize_text(text: str, lowercase: bool = True) -> str:
    """Return `text` in Simplified characters and half-width letters, at the same length.

    Zero-width characters become spaces. `lowercase` affects only ASCII letters.
    """
    normalized = text.translate(_TRANSLATION_TABLE)
    simplified = _get_simplified_converter().convert(normalized)
    if len(simplified) == len(normalized):
        normalized = simplified
    return normalized.translate(_ASCII_TO_LOWERCASE) if lowercase else normalized


def split_phrases(text: str) -> list[tuple[int, str]]:
    """Split `text` at whitespace and sentence ends into short (offset, phrase) pairs."""
    return [(match.start(), match.group()) for match in _PHRASE_PATTERN.finditer(text)]
