"""Data augmentation: join clauses of different training reviews into reviews of mixed polarity.

Most real reviews have one polarity throughout, so a model trained on them alone learns to copy a
clause's polarity from its neighbours.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from aspectgraph.schema import SPLICED_SPLIT, Annotation, Corpus, Review, Span, is_chinese
from aspectgraph.settings import SpliceSettings
from aspectgraph.text.clauses import split_clauses, split_sentences
from aspectgraph.text.cues import Cue, CueMatcher, normalize_words

_NO_OPINION = "none"
_MAX_EXTRA_FRAGMENTS = 2  # besides one positive and one negative fragment
_NO_OPINION_FRACTION = 0.4  # of the extra fragments
# Of the reviews spliced by cue words, this fraction has one polarity. Data without spans often has
# only long reviews, so a model would otherwise learn that every short text is mixed.
_UNIFORM_FRACTION = 0.4
_MIN_CLASS_SIZE = 10  # fragments; fewer would be repeated until the model memorizes them
_FOLD_COUNT = 5
# A span locates its opinion, so only clear contradictions such as sarcasm are dropped. A cue
# word only suggests that the clause carries the review's label.
_MIN_SPAN_CONFIDENCE = 0.1
_MIN_CUE_CONFIDENCE = 0.9


class _Language(NamedTuple):
    max_fragment_length: int  # characters
    separators: tuple[str, ...]  # drawn uniformly, so a repetition raises the weight


_CHINESE = _Language(
    max_fragment_length=40, separators=(*"，" * 14, "。", "。", "！", " ", " ", "")
)
_OTHER = _Language(max_fragment_length=150, separators=(", ", ", ", ". "))


class _Fragment(NamedTuple):
    """Consecutive clauses of one review, whose annotations have one polarity."""

    text: str
    annotations: tuple[Annotation, ...]  # with spans relative to `text`

    @property
    def polarity(self) -> str:
        return self.annotations[0].polarity if self.annotations else _NO_OPINION

    @property
    def categories(self) -> set[str]:
        return {annotation.category for annotation in self.annotations if annotation.category}


def splice_corpus(corpus: Corpus, cues: list[Cue], settings: SpliceSettings) -> Corpus:
    """The `splice` stage: return new reviews made from clauses of the training split.

    Clauses are labelled by the annotated spans or, in data without spans, by the `cues`. The
    result is empty if there are too few positive or negative clauses.
    """
    reviews = [review for review in corpus.reviews if review.split == "train"]
    review_count = round(settings.ratio * len(reviews))
    language = _CHINESE if is_chinese(corpus.texts) else _OTHER
    fragments = _collect_fragments(reviews, cues, language) if review_count else []
    sampler = _FragmentSampler(fragments)
    if not sampler.has_both_polarities:
        return Corpus(task=corpus.task, reviews=[])

    generator = random.Random(0)
    has_spans = _has_spans(reviews)
    spliced_reviews = []
    for index in range(review_count):
        if not has_spans and generator.random() < _UNIFORM_FRACTION:
            selection = sampler.draw_uniform(generator)
        else:
            # Without extraction, opposite opinions on one category would merge into neutral.
            selection = sampler.draw_mixed(generator, corpus.task.extracts_opinions)
        if selection:
            separators = generator.choices(language.separators, k=len(selection) - 1)
            spliced_reviews.append(_join_fragments(f"spliced-{index}", selection, separators))
    return Corpus(task=corpus.task, reviews=spliced_reviews)


def splice_texts(texts: Sequence[str], text_count: int) -> list[str]:
    """Return `text_count` texts of one to four random clauses, for a teacher model to label."""
    language = _CHINESE if is_chinese(texts) else _OTHER
    generator = random.Random(0)
    spliced_texts = []
    for _ in range(text_count):
        clauses = []
        for text in generator.choices(texts, k=generator.randint(1, 2 + _MAX_EXTRA_FRAGMENTS)):
            start, end = generator.choice(split_clauses(text))
            if end - start <= language.max_fragment_length:
                clauses += [generator.choice(language.separators), text[start:end]]
        spliced_texts.append("".join(clauses[1:]))
    return spliced_texts


class _FragmentSampler:
    def __init__(self, fragments: list[_Fragment]) -> None:
        self._fragments_by_polarity = defaultdict(list)
        for fragment in fragments:
            self._fragments_by_polarity[fragment.polarity].append(fragment)
        self._cumulative_weights = {
            polarity: list(accumulate(_compute_weights(group)))
            for polarity, group in self._fragments_by_polarity.items()
        }
        self._opinion_polarities = [
            fragment.polarity for fragment in fragments if fragment.annotations
        ]

    @property
    def has_both_polarities(self) -> bool:
        return {"positive", "negative"} <= self._fragments_by_polarity.keys()

    def draw_mixed(self, generator: random.Random, repeats_categories: bool) -> list[_Fragment]:
        """Draw shuffled fragments that include both polarities, or none if the draw fails."""
        polarities = ["positive", "negative"]
        for _ in range(generator.randint(0, _MAX_EXTRA_FRAGMENTS)):
            is_filler = generator.random() < _NO_OPINION_FRACTION
            polarities.append(
                _NO_OPINION if is_filler else generator.choice(self._opinion_polarities)
            )
        selection = self._draw_fragments(generator, polarities, repeats_categories)
        is_mixed = {"positive", "negative"} <= {fragment.polarity for fragment in selection}
        return selection if is_mixed else []

    def draw_uniform(self, generator: random.Random) -> list[_Fragment]:
        """Draw one or more fragments of one polarity."""
        fragment_count = max(1, generator.randint(0, 1 + _MAX_EXTRA_FRAGMENTS))
        polarities = [generator.choice(["positive", "negative"])] * fragment_count
        return self._draw_fragments(generator, polarities, repeats_categories=False)

    def _draw_fragments(
        self, generator: random.Random, polarities: list[str], repeats_categories: bool
    ) -> list[_Fragment]:
        selection: list[_Fragment] = []
        for polarity in polarities:
            if polarity not in self._fragments_by_polarity:
                continue
            (fragment,) = generator.choices(
                self._fragments_by_polarity[polarity],
                cum_weights=self._cumulative_weights[polarity],
            )
            is_repeat = any(fragment.categories & other.categories for other in selection)
            if repeats_categories or not is_repeat:
                selection.append(fragment)
        generator.shuffle(selection)
        return selection


def _compute_weights(fragments: list[_Fragment]) -> list[float]:
    """Weigh fragments so that a category is drawn by the square root of its frequency."""
    keys = [frozenset(fragment.categories) for fragment in fragments]
    counts = Counter(keys)
    return [counts[key] ** -0.5 for key in keys]


def _has_spans(reviews: list[Review]) -> bool:
    has_span = [annotation.has_span for review in reviews for annotation in review.annotations]
    return 2 * sum(has_span) >= len(has_span)


def _collect_fragments(
    reviews: list[Review], cues: list[Cue], language: _Language
) -> list[_Fragment]:
    if _has_spans(reviews):
        fragments = [fragment for review in reviews for fragment in _split_by_spans(review)]
        min_confidence = _MIN_SPAN_CONFIDENCE
    else:
        fragments = list(_split_by_cues(reviews, cues))
        min_confidence = _MIN_CUE_CONFIDENCE
    fragments = [
        fragment
        for fragment in dict.fromkeys(fragments)
        if len(fragment.text) <= language.max_fragment_length
        and len({annotation.polarity for annotation in fragment.annotations}) <= 1
    ]
    return _drop_context_dependent(fragments, min_confidence)


def _split_by_spans(review: Review) -> Iterator[_Fragment]:
    """Split `review` at every clause boundary that no annotation crosses."""
    if not all(annotation.has_span for annotation in review.annotations):
        return  # an opinion without a span could be in any clause
    sentence_spans = split_sentences(review.text)
    extents = [_find_extent(annotation, sentence_spans) for annotation in review.annotations]
    fragment_spans: list[Span] = []
    for start, end in sorted([*split_clauses(review.text), *extents]):
        if fragment_spans and start < fragment_spans[-1][1]:
            previous_start, previous_end = fragment_spans.pop()
            start, end = previous_start, max(end, previous_end)
        fragment_spans.append((start, end))
    for start, end in fragment_spans:
        annotations = tuple(
            annotation.shift_spans(-start)
            for annotation, (extent_start, _) in zip(review.annotations, extents, strict=True)
            if start <= extent_start < end
        )
        yield _Fragment(text=review.text[start:end], annotations=annotations)


def _find_extent(annotation: Annotation, sentence_spans: list[Span]) -> Span:
    """Return the text that `annotation` needs: its spans, or a bare term's whole sentence."""
    spans = [span for span in (annotation.term_span, annotation.opinion_span) if span]
    if not annotation.opinion_span:
        ((term_start, term_end),) = spans
        spans += [
            (start, end) for start, end in sentence_spans if start < term_end and term_start < end
        ]
    return min(start for start, _ in spans), max(end for _, end in spans)


def _split_by_cues(reviews: list[Review], cues: list[Cue]) -> Iterator[_Fragment]:
    """Yield each clause that has a cue word, with the review's labels of the cued categories."""
    categories_by_word = defaultdict(set)
    for cue in cues:
        categories_by_word[cue.word].add(cue.category)
    matcher = CueMatcher(cues)
    for review in reviews:
        clauses = [review.text[start:end] for start, end in split_clauses(review.text)]
        for clause, words in zip(clauses, matcher.tag(clauses), strict=True):
            categories = {
                category
                for word in normalize_words(clause, words)
                for category in categories_by_word[word]
            }
            annotations = tuple(
                Annotation(category=annotation.category, polarity=annotation.polarity)
                for annotation in review.annotations
                if annotation.category in categories
            )
            # A neutral label often stands for mixed opinions, which no single clause has.
            if annotations and annotations[0].polarity != "neutral":
                yield _Fragment(text=clause, annotations=annotations)


def _drop_context_dependent(fragments: list[_Fragment], min_confidence: float) -> list[_Fragment]:
    """Keep the fragments whose polarity naive Bayes predicts from their own characters."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.model_selection import cross_val_predict
    from sklearn.naive_bayes import MultinomialNB

    class_sizes = Counter(fragment.polarity for fragment in fragments)
    classes = sorted(polarity for polarity, size in class_sizes.items() if size >= _MIN_CLASS_SIZE)
    if not {"positive", "negative"} <= set(classes):
        return []
    fragments = [fragment for fragment in fragments if fragment.polarity in classes]
    labels = [classes.index(fragment.polarity) for fragment in fragments]
    vectorizer = CountVectorizer(analyzer="char", ngram_range=(1, 3), binary=True)
    features = vectorizer.fit_transform(fragment.text for fragment in fragments)
    classifier = MultinomialNB(alpha=0.2, fit_prior=False)
    probabilities = cross_val_predict(
        classifier, features, labels, cv=_FOLD_COUNT, method="predict_proba"
    )
    confidences = probabilities[range(len(labels)), labels]
    return [
        fragment
        for fragment, confidence in zip(fragments, confidences, strict=True)
        if confidence >= min_confidence
    ]


def _join_fragments(review_id: str, fragments: list[_Fragment], separators: list[str]) -> Review:
    text = ""
    annotations: list[Annotation] = []
    for separator, fragment in zip(["", *separators], fragments, strict=True):
        text += separator
        annotations += [annotation.shift_spans(len(text)) for annotation in fragment.annotations]
        text += fragment.text
    return Review(id=review_id, text=text, split=SPLICED_SPLIT, annotations=tuple(annotations))
