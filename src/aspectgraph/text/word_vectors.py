"""Static vectors of Chinese words, which tell whether two phrases share a topic.

They are independent of any model. `scripts/train_word_vectors.py` builds them.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from aspectgraph.schema import HAN_RANGE

VECTORS_DIRECTORY = Path(__file__).with_name("vectors")
PHRASE_PATTERN = re.compile(f"[{HAN_RANGE}0-9a-z]+")  # in normalized text
_TOKENIZER_FILE = "tokenizer.json"
_VECTORS_FILE = "vectors.safetensors"


@dataclass(frozen=True, kw_only=True)
class WordVectors:
    """The methods take the output of `normalize_text`. Unknown text has the zero vector."""

    tokenizer: Tokenizer  # byte-pair encoding, whose tokens are mostly whole words
    vectors: np.ndarray  # (vocabulary, width) in int8
    weights: np.ndarray  # (vocabulary,) from 0 to 1; lower for a frequent word

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.tokenizer.save(str(directory / _TOKENIZER_FILE), pretty=False)
        save_file({"vectors": self.vectors, "weights": self.weights}, directory / _VECTORS_FILE)

    def embed_phrase(self, phrase: str) -> np.ndarray:
        """Return the direction of the weighted sum of the vectors of the words in `phrase`."""
        token_ids = np.array(self.tokenizer.encode(phrase).ids, int)
        return _normalize_vector(self.weights.take(token_ids) @ self.vectors.take(token_ids, 0))

    def embed_topic(self, words: Sequence[str]) -> np.ndarray:
        """Return the mean direction of `words`, each of which has the same weight."""
        topic_vector = np.zeros(self.vectors.shape[1], np.float32)
        for word in words:
            token_ids = self._select_meaningful_tokens(word)
            topic_vector += _normalize_vector(self.vectors[token_ids].sum(0, np.float32))
        return _normalize_vector(topic_vector)

    def _select_meaningful_tokens(self, word: str) -> list[int]:
        """Drop the fragments of a word outside the vocabulary: 保湿 is unrelated to 保 and 湿."""
        encoding = self.tokenizer.encode(word)
        return [
            token_id
            for token_id, token in zip(encoding.ids, encoding.tokens, strict=True)
            if token == word or (len(token) > 1 and not token.isascii())
        ]


@cache
def load_word_vectors() -> WordVectors:
    tokenizer = Tokenizer.from_file(str(VECTORS_DIRECTORY / _TOKENIZER_FILE))
    return WordVectors(tokenizer=tokenizer, **load_file(VECTORS_DIRECTORY / _VECTORS_FILE))


def _normalize_vector(vector: np.ndarray) -> np.ndarray:
    """Scale `vector` to unit length. A zero vector stays zero."""
    return vector / (math.sqrt(vector @ vector) or 1)
