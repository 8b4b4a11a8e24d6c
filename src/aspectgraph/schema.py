"""Reviews, their annotations and the corpus, independent of any file format."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from aspectgraph.task import Task

POLARITIES = ("negative", "neutral", "positive")
POLARITY_COUNT = len(POLARITIES)
CLASSES = (*POLARITIES, "absent")  # a label is an index into this tuple
NEGATIVE, NEUTRAL, POSITIVE, ABSENT = range(len(CLASSES))
CONFLICT = "conflict"  # SemEval's polarity for a term that is extracted but not classified
_ANNOTATED_POLARITIES = (*POLARITIES, CONFLICT)  # indexed by label, so a conflict is ABSENT
SPLITS = ("train", "dev", "test")
SPLICED_SPLIT = "spliced"  # synthetic reviews that are trained on beside the training split
HAN_RANGE = r"\u4e00-\u9fff"  # for a regular expression's character class

type Span = tuple[int, int]  # start and exclusive end; in characters of the original text


class Annotation(NamedTuple):
    """One labelled opinion, with its category and polarity as names."""

    category: str | None
    polarity: str
    term_span: Span | None = None
    opinion_span: Span | None = None

    @property
    def label(self) -> int:
        return _ANNOTATED_POLARITIES.index(self.polarity)

    @property
    def has_span(self) -> bool:
        return bool(self.term_span or self.opinion_span)

    def shift_spans(self, offset: int) -> Self:
        return self._replace(
            term_span=shift_span(self.term_span, offset),
            opinion_span=shift_span(self.opinion_span, offset),
        )


class OpinionTuple(NamedTuple):
    """One opinion as a training target or a prediction, with indices instead of names."""

    term_span: Span | None
    opinion_span: Span | None
    category_index: int | None
    label: int

    def to_annotation(self, categories: Sequence[str]) -> Annotation:
        return Annotation(
            category=None if self.category_index is None else categories[self.category_index],
            polarity=_ANNOTATED_POLARITIES[self.label],
            term_span=self.term_span,
            opinion_span=self.opinion_span,
        )


type ReviewTuples = Sequence[Sequence[OpinionTuple]]  # the opinions of each review


class Review(NamedTuple):
    id: str
    text: str
    split: str | None = None
    annotations: tuple[Annotation, ...] = ()

    @property
    def term_spans(self) -> list[Span]:
        """The distinct term spans, in text order."""
        spans = (annotation.term_span for annotation in self.annotations)
        return sorted({span for span in spans if span})


@dataclass(frozen=True, kw_only=True)
class Corpus:
    task: Task
    reviews: list[Review]

    @property
    def texts(self) -> list[str]:
        return [review.text for review in self.reviews]

    def get_split_indices(self, split: str) -> list[int]:
        return [index for index, review in enumerate(self.reviews) if review.split == split]

    def select_reviews(self, review_indices: Iterable[int]) -> Self:
        return replace(self, reviews=[self.reviews[index] for index in review_indices])

    def build_labels(self) -> np.ndarray:
        """Return the (reviews, aspects) label matrix.

        Conflicting polarities of one category merge into NEUTRAL. In a term task, a row holds
        its review's terms in text order and is padded with ABSENT. A term with conflicting
        polarities is ABSENT too, because the data may have no neutral class.
        """
        categories = self.task.categories
        column_count = len(categories) or max(len(review.term_spans) for review in self.reviews)
        labels = np.full((len(self.reviews), column_count), ABSENT, np.int64)
        for row, review in zip(labels, self.reviews, strict=True):
            aspect_labels = (
                (annotation.category if categories else annotation.term_span, annotation.label)
                for annotation in review.annotations
            )
            label_by_aspect = merge_labels(aspect_labels, NEUTRAL if categories else ABSENT)
            aspects = categories or review.term_spans
            row[: len(aspects)] = [label_by_aspect.get(aspect, ABSENT) for aspect in aspects]
        return labels

    def build_tuples(self, review_indices: Iterable[int]) -> list[list[OpinionTuple]] | None:
        """Return the gold opinions of each selected review, or None if the task extracts none."""
        if not self.task.extracts_opinions:
            return None
        index_by_category = {name: index for index, name in enumerate(self.task.categories)}
        return [
            [
                OpinionTuple(
                    term_span=annotation.term_span,
                    opinion_span=annotation.opinion_span,
                    category_index=index_by_category.get(annotation.category or ""),
                    label=annotation.label,
                )
                for annotation in self.reviews[review_index].annotations
                if self.task.has_categories or annotation.has_span
            ]
            for review_index in review_indices
        ]

    def count_classes(self, labels: np.ndarray) -> np.ndarray:
        """Return the (aspects, classes) counts in `labels`. All terms count as one aspect."""
        if not self.task.has_categories:
            labels = labels[labels != ABSENT][:, None]
        return (labels[..., None] == np.arange(len(CLASSES))).sum(0)


def shift_span(span: Span | None, offset: int) -> Span | None:
    return span and (span[0] + offset, span[1] + offset)


def merge_labels[Aspect: Hashable](
    aspect_labels: Iterable[tuple[Aspect, int]], conflict_label: int
) -> dict[Aspect, int]:
    """Map each aspect to its label, or to `conflict_label` if it has several distinct labels."""
    label_by_aspect: dict[Aspect, int] = {}
    for aspect, label in aspect_labels:
        is_consistent = label_by_aspect.get(aspect, label) == label
        label_by_aspect[aspect] = label if is_consistent else conflict_label
    return label_by_aspect


def is_chinese(texts: Sequence[str]) -> bool:
    """Return whether at least half of `texts` contain a Han character."""
    chinese_count = sum(bool(re.search(f"[{HAN_RANGE}]", text)) for text in texts)
    return 2 * chinese_count >= len(texts)
