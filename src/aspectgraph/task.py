"""The prediction task that a corpus defines and a model performs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Task:
    """What is predicted besides the polarity of a given aspect.

    Attributes:
        categories: The aspect categories. Empty if the aspects are each review's terms.
        detects_categories: Whether it is predicted which categories a review mentions.
        extracts_opinions: Whether term and opinion spans are extracted from the text.
    """

    categories: tuple[str, ...]
    detects_categories: bool
    extracts_opinions: bool

    @classmethod
    def for_categories(cls, categories: Iterable[str], extracts_opinions: bool = False) -> Self:
        names = tuple(categories)
        return cls(
            categories=names, detects_categories=bool(names), extracts_opinions=extracts_opinions
        )

    @classmethod
    def for_terms(cls, extracts_opinions: bool = False) -> Self:
        return cls(categories=(), detects_categories=False, extracts_opinions=extracts_opinions)

    @property
    def has_categories(self) -> bool:
        """Whether the aspects are categories rather than terms."""
        return bool(self.categories)

    @property
    def has_spans(self) -> bool:
        """Whether a predicted opinion can have a term span or an opinion span."""
        return self.extracts_opinions or not self.has_categories

    @property
    def requires_aspects(self) -> bool:
        """Whether the caller must name the categories or terms to classify."""
        return not (self.detects_categories or self.extracts_opinions)
