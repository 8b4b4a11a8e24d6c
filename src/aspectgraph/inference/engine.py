"""The interface of an inference engine, and its output for one review."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from aspectgraph.inference.features import Example
from aspectgraph.inference.span_decoding import (
    ExtractedOpinions,
    OpinionClassifier,
    extract_opinions,
)
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.text.batching import pad_arrays
from aspectgraph.text.windows import WindowTokenizer

_BLANK_REVIEW_MENTION_LOGIT = -20.0


class ModelOutput(NamedTuple):
    """The uncalibrated output for one review."""

    mention_logits: np.ndarray | None  # (aspects,); None if the task detects no categories
    polarity_logits: np.ndarray  # (aspects, 3)
    extracted: ExtractedOpinions | None  # None if the task extracts no opinions
    attention: np.ndarray  # (aspects, tokens)
    context: np.ndarray | None  # (tokens, width) states of the first RBG head, for distillation
    span_logits: np.ndarray | None  # (tokens, span length − 1, span type), for distillation

    @property
    def logits(self) -> Logits:
        """The logits alone, which do not keep the batch's memory alive."""
        return Logits(
            mention=self.mention_logits,
            polarity=self.polarity_logits,
            extracted=None if self.extracted is None else [self.extracted],
        )


class Logits(NamedTuple):
    """The logits of one review or, after `stack`, of several along a leading axis."""

    mention: np.ndarray | None  # (…, aspects)
    polarity: np.ndarray  # (…, aspects, 3)
    extracted: Sequence[ExtractedOpinions] | None = None  # one item per review

    @classmethod
    def stack(cls, reviews: Iterable[Logits], min_aspect_count: int = 0) -> Logits:
        """Stack single reviews, padding the aspect axis with zeros."""
        mentions, polarities, extracted_lists = zip(*reviews, strict=True)
        size_placeholder = np.zeros((min_aspect_count, POLARITY_COUNT))
        extracted = None
        if extracted_lists[0] is not None:
            extracted = [opinions for items in extracted_lists for opinions in items]
        return cls(
            mention=None if mentions[0] is None else np.stack(mentions),
            polarity=pad_arrays([*polarities, size_placeholder], np.float32)[:-1],
            extracted=extracted,
        )

    def concatenate_extracted(self) -> ExtractedOpinions:
        """Return the extracted opinions of all reviews as one record."""
        reviews = self.extracted or ()
        return ExtractedOpinions(
            pairs=[pair for review in reviews for pair in review.pairs],
            logits=np.concatenate([review.logits for review in reviews]),
            span_logits=np.concatenate([review.span_logits for review in reviews]),
        )


class Engine(Protocol):
    @property
    def tokenizer(self) -> WindowTokenizer: ...

    def predict_batch(self, examples: Sequence[Example]) -> list[ModelOutput]: ...


def split_batch_outputs(
    examples: Sequence[Example],
    head_outputs: dict[str, np.ndarray],
    classify_opinions: OpinionClassifier,
) -> Iterator[ModelOutput]:
    """Yield each example's slice of the padded `head_outputs`, with its extracted opinions."""
    extracted = None
    if "spans" in head_outputs:
        extracted = extract_opinions(examples, head_outputs, classify_opinions)
    mention, context = head_outputs.get("mention"), head_outputs.get("context")
    spans = head_outputs.get("spans")
    for row, example in enumerate(examples):
        # Logits are copied because a view would keep the engine's output buffer alive.
        mention_logits = None if mention is None else mention[row].copy()
        if mention_logits is not None and not example.tokens.has_text:
            mention_logits[:] = _BLANK_REVIEW_MENTION_LOGIT
        yield ModelOutput(
            mention_logits=mention_logits,
            polarity_logits=head_outputs["polarity"][row, : example.node_count].copy(),
            extracted=None if extracted is None else extracted[row],
            attention=head_outputs["attention"][row, : example.node_count, : example.token_count],
            context=None if context is None else context[row, : example.token_count, 0],
            span_logits=None if spans is None else spans[row, : example.token_count],
        )
