"""The public result types of the Analyzer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from aspectgraph.schema import POLARITIES, OpinionTuple, Span

MAX_CHARACTERS = 100_000  # a longer review is refused
MAX_TERMS = 200  # a review with more is refused, because memory grows with terms × length


@dataclass(frozen=True, slots=True)
class Opinion:
    aspect: str  # the category, or the term if the model has no categories
    polarity: str  # negative, neutral or positive
    confidence: float  # the probability of `polarity`
    p_negative: float
    p_neutral: float
    p_positive: float
    evidence: str  # the clause that supports the prediction: text[start:end]
    start: int
    end: int
    term: str | None = None  # the opinion's target, text[term_start:term_end]; None if implicit
    term_start: int | None = None
    term_end: int | None = None
    opinion: str | None = None  # the opinion words: text[opinion_start:opinion_end]
    opinion_start: int | None = None
    opinion_end: int | None = None
    p_aspect: float | None = None  # P(`aspect` is correct); None for a given term or example word

    @property
    def pair(self) -> str:
        """The term and the opinion words, such as 快递 → 太慢, omitting a missing one."""
        return " → ".join(filter(None, (self.term, self.opinion)))

    @property
    def term_span(self) -> Span | None:
        return _to_span(self.term_start, self.term_end)

    @property
    def opinion_span(self) -> Span | None:
        return _to_span(self.opinion_start, self.opinion_end)

    def to_tuple(self, categories: Sequence[str]) -> OpinionTuple:
        """Return the form that the metrics compare. `categories` must include `aspect`."""
        return OpinionTuple(
            term_span=self.term_span,
            opinion_span=self.opinion_span,
            category_index=categories.index(self.aspect),
            label=POLARITIES.index(self.polarity),
        )


@dataclass(frozen=True, slots=True)
class Result:
    status: Literal["ok", "no_opinion", "not_mentioned", "refused"]  # ok if there are opinions
    opinions: tuple[Opinion, ...] = ()
    unmentioned_aspects: tuple[str, ...] = ()  # the requested categories without an opinion


def _to_span(start: int | None, end: int | None) -> Span | None:
    return None if start is None or end is None else (start, end)
