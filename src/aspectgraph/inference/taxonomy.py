"""Assign a model's opinions to the aspects of the user's taxonomy.

Each review is processed alone, after the model. An opinion belongs to the first of:

1. the aspects whose example words it contains;
2. the aspect whose example words are most similar to it, if they are similar enough;
3. the aspect that absorbs its category, or else that category.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter, itemgetter

import numpy as np

from aspectgraph.errors import UserError
from aspectgraph.inference.evidence import find_clause
from aspectgraph.inference.results import Opinion
from aspectgraph.schema import NEUTRAL, POLARITIES, POLARITY_COUNT, Span
from aspectgraph.text.clauses import split_clauses
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.term_matching import WORD_BOUNDARY
from aspectgraph.text.word_vectors import PHRASE_PATTERN, load_word_vectors

# A cosine of word vectors. A lower one has a slightly better F1 on dev, but a lower precision.
MIN_SIMILARITY = 0.55
_UNIFORM_PROBABILITY = round(1 / POLARITY_COUNT, 4)


class Taxonomy:
    """The user's aspects on top of one model's categories.

    Attributes:
        aspects: The user's aspects, followed by the categories that they do not absorb.
        aspect_by_category: The aspect that absorbs each category, or else the category itself.
        aspect_by_word: The aspect of each normalized example word.
    """

    def __init__(
        self,
        entries_by_aspect: Mapping[str, Sequence[str]],
        categories: Sequence[str],
        min_similarity: float = MIN_SIMILARITY,
    ) -> None:
        """An entry is absorbed if it is one of `categories`, and is an example word otherwise."""
        category_by_entry = {normalize_text(category): category for category in categories}
        aspect_by_entry = _index_entries(entries_by_aspect, category_by_entry.keys())
        self.aspect_by_category = {
            category: aspect_by_entry.pop(entry, category)
            for entry, category in category_by_entry.items()
        }
        self.aspect_by_word = aspect_by_entry
        self.aspects = list(dict.fromkeys([*entries_by_aspect, *self.aspect_by_category.values()]))
        if not self.aspect_by_word:
            return
        longest_first = sorted(self.aspect_by_word, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first))
        self._word_pattern = re.compile(f"{WORD_BOUNDARY}(?:{alternatives}){WORD_BOUNDARY}")
        self._min_similarity = min_similarity
        embed_topic = load_word_vectors().embed_topic
        self._aspect_vectors = np.stack(
            [
                embed_topic([word for word, owner in aspect_by_entry.items() if owner == aspect])
                for aspect in self.aspects
            ]
        )
        self._vector_by_category = {
            category: embed_topic([entry]) for entry, category in category_by_entry.items()
        }

    def assign_aspects(self, text: str, opinions: Sequence[Opinion]) -> list[Opinion]:
        """Return the model's `opinions` on `text` with the taxonomy's aspects, in text order.

        An aspect whose example word occurs, but that has no opinion, gets a neutral one.
        """
        if not self.aspect_by_word:
            return list(map(self._rename_category, opinions))
        normalized = normalize_text(text)
        word_spans = [match.span() for match in self._word_pattern.finditer(normalized)]

        def get_aspect(word_span: Span) -> str:
            return self.aspect_by_word[normalized[slice(*word_span)]]

        assigned: list[Opinion] = []
        for opinion, context in zip(opinions, _find_contexts(normalized, opinions), strict=True):
            # An opinion with a term is about that term, whatever else its phrase mentions.
            searched_spans = _get_extracted_spans(opinion) if opinion.term else context
            aspects = list(map(get_aspect, _select_overlapping(word_spans, searched_spans)))
            if not aspects:
                context_text = " ".join(normalized[start:end] for start, end in context)
                aspects = self._find_similar_aspects(context_text, opinion.aspect)
            assigned += self._reassign_opinion(opinion, aspects)

        assigned_aspects = {opinion.aspect for opinion in assigned}
        for word_span in word_spans:
            if (aspect := get_aspect(word_span)) not in assigned_aspects:
                assigned_aspects.add(aspect)
                clause_span = find_clause(split_clauses(text), word_span)
                assigned.append(_build_neutral_opinion(text, aspect, clause_span))
        return sorted(assigned, key=attrgetter("start"))

    def assume_opinion(
        self, text: str, aspect: str, category_opinions: Iterable[Opinion]
    ) -> Opinion:
        """Return an opinion on an `aspect` that `text` does not mention.

        It is that of the likeliest absorbed category, out of the model's `category_opinions` on
        every category. An aspect that absorbs none is neutral.
        """
        opinions = map(self._rename_category, category_opinions)
        if candidates := [opinion for opinion in opinions if opinion.aspect == aspect]:
            return max(candidates, key=lambda opinion: opinion.p_aspect or 0)
        return _build_neutral_opinion(text, aspect, (0, len(text)))

    def _rename_category(self, opinion: Opinion) -> Opinion:
        aspect = self.aspect_by_category[opinion.aspect]
        return opinion if aspect == opinion.aspect else replace(opinion, aspect=aspect)

    def _reassign_opinion(self, opinion: Opinion, aspects: list[str]) -> list[Opinion]:
        """Return a copy of `opinion` for each of `aspects` or, without any, for its category."""
        renamed = self._rename_category(opinion)
        return [
            # `p_aspect` is calibrated only for the model's own category.
            renamed if aspect == renamed.aspect else replace(opinion, aspect=aspect, p_aspect=None)
            for aspect in dict.fromkeys(aspects or [renamed.aspect])
        ]

    def _find_similar_aspects(self, context_text: str, category: str) -> list[str]:
        """Return the most similar aspect, unless the name of the opinion's `category` is closer."""
        vector = load_word_vectors().embed_phrase(context_text)
        similarities = self._aspect_vectors @ vector
        best_index = similarities.argmax()
        similarity = similarities.item(best_index)
        if (
            similarity > self._min_similarity
            and similarity > self._vector_by_category[category] @ vector
        ):
            return [self.aspects[best_index]]
        return []


def _index_entries(
    entries_by_aspect: Mapping[str, Sequence[str]], categories: Collection[str]
) -> dict[str, str]:
    """Map each normalized entry to its aspect. `categories` are normalized too."""
    aspect_by_entry: dict[str, str] = {}
    aspect_by_name: dict[str, str] = {}
    for aspect, entries in entries_by_aspect.items():
        normalized_entries = list(map(normalize_text, entries))
        for entry in normalized_entries:
            if aspect_by_entry.setdefault(entry, aspect) != aspect:
                raise UserError(
                    f"the taxonomy must list {entry!r} under one aspect, "
                    f"got {aspect_by_entry[entry]} and {aspect}"
                )
        # A name is an entry too, unless the aspect only renames or merges categories.
        if not entries or any(entry not in categories for entry in normalized_entries):
            aspect_by_name[normalize_text(aspect)] = aspect
    return aspect_by_name | aspect_by_entry


def _find_contexts(normalized_text: str, opinions: Sequence[Opinion]) -> list[list[Span]]:
    """Return the spans that describe each opinion.

    They are the phrases that contain it or, if it shares one with another opinion, only its term
    and opinion words.
    """
    phrase_spans = [match.span() for match in PHRASE_PATTERN.finditer(normalized_text)]
    extracted_spans = list(map(_get_extracted_spans, opinions))
    phrases_by_opinion = [
        _select_overlapping(phrase_spans, spans or [(opinion.start, opinion.end)])
        for opinion, spans in zip(opinions, extracted_spans, strict=True)
    ]
    opinion_counts = Counter(phrase for phrases in phrases_by_opinion for phrase in phrases)
    return [
        spans if any(opinion_counts[phrase] > 1 for phrase in phrases) else phrases
        for spans, phrases in zip(extracted_spans, phrases_by_opinion, strict=True)
    ]


def _get_extracted_spans(opinion: Opinion) -> list[Span]:
    return [span for span in (opinion.term_span, opinion.opinion_span) if span]


def _select_overlapping(disjoint_spans: list[Span], query_spans: list[Span]) -> list[Span]:
    """Return those of the sorted `disjoint_spans` that overlap any of `query_spans`."""
    if not disjoint_spans:
        return []
    selected = []
    for start, end in query_spans:
        first_index = bisect_right(disjoint_spans, start, key=itemgetter(1))
        end_index = bisect_left(disjoint_spans, end, key=itemgetter(0))
        selected += disjoint_spans[first_index:end_index]
    return sorted(set(selected))


def _build_neutral_opinion(text: str, aspect: str, evidence_span: Span) -> Opinion:
    """Return a mention to which the model gave no polarity, so its probabilities are uniform."""
    start, end = evidence_span
    return Opinion(
        aspect=aspect,
        polarity=POLARITIES[NEUTRAL],
        confidence=_UNIFORM_PROBABILITY,
        p_negative=_UNIFORM_PROBABILITY,
        p_neutral=_UNIFORM_PROBABILITY,
        p_positive=_UNIFORM_PROBABILITY,
        evidence=text[start:end],
        start=start,
        end=end,
    )
