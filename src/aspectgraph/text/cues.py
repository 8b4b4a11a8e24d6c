"""Cue words: the words whose presence best predicts that a category is mentioned."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from aspectgraph.files import read_parquet, write_parquet
from aspectgraph.schema import ABSENT, Corpus
from aspectgraph.settings import CueSettings
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.pos_tagging import TaggedWords
from aspectgraph.text.term_matching import WORD_BOUNDARY

_CUES_SCHEMA = pa.schema(
    [
        ("aspect", pa.string()),
        ("word", pa.string()),
        ("reviews", pa.int32()),
        ("lift", pa.float64()),
    ]
)


class Cue(NamedTuple):
    category: str
    word: str
    review_count: int  # training reviews that contain the word
    lift: float

    def to_record(self) -> dict[str, Any]:
        """Return the cue with the keys of cues.parquet and cues.json."""
        return {
            "aspect": self.category,
            "word": self.word,
            "reviews": self.review_count,
            "lift": self.lift,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            category=record["aspect"],
            word=record["word"],
            review_count=record["reviews"],
            lift=record["lift"],
        )


class CueMatcher:
    """A replacement for the HanLP tagger that finds only cue words, by string matching."""

    def __init__(self, cues: list[Cue]) -> None:
        longest_first = sorted({cue.word for cue in cues}, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first))
        pattern = f"{WORD_BOUNDARY}(?:{alternatives}){WORD_BOUNDARY}"
        self._pattern = re.compile(pattern) if cues else None

    def tag(self, texts: Iterable[str]) -> Iterator[TaggedWords]:
        """Yield the cue words of each text, with empty tags."""
        for text in texts:
            matches = list(self._pattern.finditer(normalize_text(text))) if self._pattern else []
            yield TaggedWords(
                words=[text[match.start() : match.end()] for match in matches],
                tags=[""] * len(matches),
                starts=[match.start() for match in matches],
                ends=[match.end() for match in matches],
            )


def normalize_words(text: str, words: TaggedWords) -> list[str]:
    """Return the `words` of `text` in the normalized form that cues use."""
    normalized = normalize_text(text) if words.words else ""
    return [normalized[start:end] for start, end in zip(words.starts, words.ends, strict=True)]


def mine_cues(
    corpus: Corpus, tagged_reviews: Iterable[TaggedWords], settings: CueSettings
) -> list[Cue]:
    """Mine each category's cues from the training split.

    lift = (P(mentioned | word) - P(mentioned)) / (1 - P(mentioned)) is 0 for an uninformative
    word and 1 for one that implies a mention. Words with a significant lift of at least
    `settings.min_lift` are ranked by their correlation with the mention, which favours frequent
    words.
    """
    if not (corpus.task.has_categories and settings.per_aspect):
        return []  # a term is its own anchor
    from scipy.stats import binom
    from sklearn.feature_extraction.text import CountVectorizer

    documents = (
        [word for word in normalize_words(review.text, words) if any(map(str.isalnum, word))]
        or [""]
        for review, words in zip(corpus.reviews, tagged_reviews, strict=True)
        if review.split == "train"
    )
    vectorizer = CountVectorizer(analyzer=list, binary=True)
    contains_word = vectorizer.fit_transform(documents)  # (reviews, words)
    vocabulary = vectorizer.get_feature_names_out()
    train_labels = corpus.build_labels()[corpus.get_split_indices("train")]
    is_mentioned = train_labels != ABSENT  # (reviews, categories)

    review_counts = np.asarray(contains_word.sum(0)).ravel()  # (words,)
    base_rates = is_mentioned.mean(0)[:, None]  # (categories, 1)
    cooccurrences = (contains_word.T @ is_mentioned.astype(int)).T  # (categories, words)
    lift = (cooccurrences / review_counts - base_rates) / np.maximum(1 - base_rates, 1e-9)
    # The phi coefficient, up to a factor that is constant within a category.
    correlation = lift * np.sqrt(review_counts / (len(is_mentioned) - review_counts + 1))
    is_frequent = (review_counts >= settings.min_reviews) & (vocabulary != "")
    # A Bonferroni bound of one expected false positive per category.
    p_values = binom.sf(cooccurrences - 1, review_counts, base_rates)
    is_significant = p_values * is_frequent.sum() <= 1
    is_eligible = is_frequent & is_significant & (lift >= settings.min_lift)

    cues = []
    for category_index, category in enumerate(corpus.task.categories):
        ranking = np.argsort(-correlation[category_index], kind="stable")
        eligible_indices = ranking[is_eligible[category_index, ranking]]
        cues += [
            Cue(
                category=category,
                word=vocabulary[word_index],
                review_count=int(review_counts[word_index]),
                lift=round(float(lift[category_index, word_index]), 3),
            )
            for word_index in eligible_indices[: settings.per_aspect]
        ]
    return cues


def write_cues(path: Path, cues: list[Cue]) -> None:
    write_parquet(path, _CUES_SCHEMA, (cue.to_record() for cue in cues))


def read_cues(path: Path) -> list[Cue]:
    return [Cue.from_record(row) for row in read_parquet(path)]
