"""A corpus with its labels, features and frozen encoder states."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aspectgraph.evaluation.scoring import GoldLabels
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.features import Example, build_example
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.models.state_cache import StateCache
from aspectgraph.schema import Corpus, is_chinese
from aspectgraph.text.cues import Cue
from aspectgraph.text.graph import AspectGraph
from aspectgraph.text.pos_tagging import TaggedWords, TaggerDigests
from aspectgraph.training.initial_model import InitialModel

_MIN_PARITY_EXAMPLES = 300


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`labels`, `examples` and `states` are indexed like `corpus.reviews`."""

    corpus: Corpus
    labels: np.ndarray
    examples: list[Example]
    states: StateCache
    tag_vocabulary: list[str]
    cues: list[Cue]
    tagger_digests: TaggerDigests

    @classmethod
    def build(
        cls,
        corpus: Corpus,
        encoder: Encoder,
        *,
        tagged_reviews: Iterable[TaggedWords],
        graphs: Iterable[AspectGraph],
        tag_vocabulary: list[str],
        cues: list[Cue],
        tagger_digests: TaggerDigests,
        states_path: Path | None,
    ) -> Dataset:
        """Combine the outputs of the `prepare`, `tag`, `graph` and `encode` stages."""
        tokenized_reviews = list(encoder.tokenizer.tokenize(corpus.texts))
        examples = [
            build_example(tokens, words, graph, corpus.task.categories, tag_vocabulary)
            for tokens, words, graph in zip(tokenized_reviews, tagged_reviews, graphs, strict=True)
        ]
        return cls(
            corpus=corpus,
            labels=corpus.build_labels(),
            examples=examples,
            states=StateCache(encoder, tokenized_reviews, states_path),
            tag_vocabulary=tag_vocabulary,
            cues=cues,
            tagger_digests=tagger_digests,
        )

    def concatenate(self, other: Dataset) -> Dataset:
        """Append the reviews of `other`, which has the same task, tags and cues."""
        corpus = replace(self.corpus, reviews=self.corpus.reviews + other.corpus.reviews)
        return replace(
            self,
            corpus=corpus,
            labels=corpus.build_labels(),
            examples=self.examples + other.examples,
            states=self.states.concatenate(other.states),
        )

    def get_gold(self, review_indices: list[int]) -> GoldLabels:
        return GoldLabels(
            labels=self.labels[review_indices], opinions=self.corpus.build_tuples(review_indices)
        )

    def predict_logits(self, network: Network, review_indices: Sequence[int]) -> Logits:
        return network.predict_logits(self.examples, self.states, review_indices)

    def get_parity_examples(self) -> list[Example]:
        """Return the dev examples, topped up with training examples if there are few."""
        dev_indices = self.corpus.get_split_indices("dev")
        indices = [*dev_indices, *self.corpus.get_split_indices("train")]
        example_count = max(len(dev_indices), _MIN_PARITY_EXAMPLES)
        return [self.examples[index] for index in indices[:example_count]]

    def compute_digest(self) -> str:
        """Hash everything in the dataset that affects training."""
        splits = [review.split for review in self.corpus.reviews]
        opinions = self.corpus.build_tuples(range(len(splits)))
        header = [self.corpus.task.categories, self.tag_vocabulary, splits, opinions]
        digest = hashlib.sha256(json.dumps(header).encode())
        digest.update(self.labels.tobytes())
        for example in self.examples:
            for array in (example.tokens.ids, example.tag_ids, example.anchors, example.edges):
                digest.update(len(array).to_bytes(8) + array.tobytes())
        return digest.hexdigest()


def build_tag_vocabulary(
    corpus: Corpus, tagged_reviews: Iterable[TaggedWords], initial_model: InitialModel | None = None
) -> list[str]:
    """Return the tags of `initial_model`, or else those in the training split if it is Chinese."""
    if initial_model:
        return initial_model.tag_vocabulary
    if not is_chinese(corpus.texts):
        return []
    tags: set[str] = set()
    for review, words in zip(corpus.reviews, tagged_reviews, strict=True):
        if review.split == "train":
            tags.update(words.tags)
    return sorted(tags)
