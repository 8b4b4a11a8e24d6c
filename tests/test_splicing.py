"""Splicing clauses of training reviews into reviews of mixed polarity."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from torch.testing import assert_close

from aspectgraph.data.splits import hash_text
from aspectgraph.schema import SPLICED_SPLIT, Annotation, Corpus, Review
from aspectgraph.settings import Settings, SpliceSettings
from aspectgraph.task import Task
from aspectgraph.text.clauses import split_clauses
from aspectgraph.text.cues import Cue
from aspectgraph.text.splicing import splice_corpus, splice_texts
from aspectgraph.training.pipeline import train_on_dataset
from helpers import build_trainer, seeded

CATEGORY_BY_TERM = {"果子": "口感", "果肉": "口感", "快递": "物流", "发货": "物流", "箱子": "包装"}
POLARITY_BY_OPINION = {
    **dict.fromkeys(["很好", "真好", "特别好", "非常好"], "positive"),
    **dict.fromkeys(["太差", "极差", "有点差", "相当差"], "negative"),
}
CATEGORIES = sorted(set(CATEGORY_BY_TERM.values()))
TUPLE_TASK = Task.for_categories(CATEGORIES, extracts_opinions=True)
CUES = [
    Cue(category=category, word=term, review_count=8, lift=1.0)
    for term, category in CATEGORY_BY_TERM.items()
]
RATIO = 3
SPLICE_SETTINGS = SpliceSettings(ratio=RATIO)


def build_tuple_reviews(prefix="", suffix="", split="train"):
    """Return a review for each term and opinion, with `prefix` and `suffix` around them."""
    reviews = []
    for term, opinion in product(CATEGORY_BY_TERM, POLARITY_BY_OPINION):
        term_end = len(prefix + term)
        annotation = Annotation(
            category=CATEGORY_BY_TERM[term],
            polarity=POLARITY_BY_OPINION[opinion],
            term_span=(len(prefix), term_end),
            opinion_span=(term_end, term_end + len(opinion)),
        )
        text = prefix + term + opinion + suffix
        reviews.append(Review(id=text, text=text, split=split, annotations=(annotation,)))
    return reviews


def replace_annotation_fields(reviews, **fields):
    return [
        review._replace(
            annotations=tuple(annotation._replace(**fields) for annotation in review.annotations)
        )
        for review in reviews
    ]


def splice_reviews(reviews, task=TUPLE_TASK, cues=()):
    return splice_corpus(Corpus(task=task, reviews=reviews), list(cues), SPLICE_SETTINGS).reviews


def quote_annotations(reviews):
    """Return the set of (term, opinion words, category, polarity) in `reviews`."""
    return {
        (
            annotation.term_span and review.text[slice(*annotation.term_span)],
            annotation.opinion_span and review.text[slice(*annotation.opinion_span)],
            annotation.category,
            annotation.polarity,
        )
        for review in reviews
        for annotation in review.annotations
    }


def assert_all_mixed(reviews):
    assert reviews
    for review in reviews:
        assert {"positive", "negative"} <= {item.polarity for item in review.annotations}


@pytest.fixture(scope="module")
def citrus_tuples(citrus):
    return replace(citrus, task=replace(citrus.task, extracts_opinions=True))


@pytest.fixture(scope="module")
def spliced_citrus(citrus_tuples):
    return splice_corpus(citrus_tuples, [], SpliceSettings())


def test_splicing_is_enabled_by_default():
    assert Settings().splice.ratio > 0


def test_spliced_sample_is_mixed_and_quotes_training_annotations(citrus_tuples, spliced_citrus):
    training_reviews = [review for review in citrus_tuples.reviews if review.split == "train"]

    assert len(spliced_citrus.reviews) == round(SpliceSettings().ratio * len(training_reviews))
    assert spliced_citrus.task == citrus_tuples.task
    assert {review.split for review in spliced_citrus.reviews} == {SPLICED_SPLIT}
    assert len({review.id for review in spliced_citrus.reviews}) == len(spliced_citrus.reviews)
    assert_all_mixed(spliced_citrus.reviews)
    assert quote_annotations(spliced_citrus.reviews) <= quote_annotations(training_reviews)


def test_spliced_reviews_depend_only_on_training_split(citrus_tuples, spliced_citrus):
    training_corpus = citrus_tuples.select_reviews(citrus_tuples.get_split_indices("train"))

    assert splice_corpus(training_corpus, [], SpliceSettings()) == spliced_citrus


surrounding_texts = st.lists(
    st.sampled_from([*"嗯啊，。！ \n😀𠮷", "……", "3.5", "Wifi", "\u200b", "\r\n"]), max_size=6
).map("".join)


@hypothesis_settings(seeded, max_examples=25)
@given(prefix=surrounding_texts, suffix=surrounding_texts)
def test_spliced_spans_quote_same_words_for_any_surrounding_text(prefix, suffix):
    reviews = build_tuple_reviews(prefix, suffix)

    spliced_reviews = splice_reviews(reviews)

    assert_all_mixed(spliced_reviews)
    assert quote_annotations(spliced_reviews) <= quote_annotations(reviews)


def test_splicing_keeps_annotation_that_crosses_clause_boundary():
    reviews = [
        review._replace(
            text=f"{review.text[:2]}，{review.text[2:]}",
            annotations=tuple(
                annotation._replace(opinion_span=(3, len(review.text) + 1))
                for annotation in review.annotations
            ),
        )
        for review in build_tuple_reviews()
    ]

    spliced_reviews = splice_reviews(reviews)

    assert_all_mixed(spliced_reviews)
    assert quote_annotations(spliced_reviews) <= quote_annotations(reviews)


def test_splicing_inserts_clauses_without_opinion_and_leaves_them_unlabelled():
    fillers = [Review(id="", text=f"周{day}下的单", split="train") for day in range(12)]
    reviews = build_tuple_reviews()

    spliced_reviews = splice_reviews(reviews + fillers)

    assert any("下的单" in review.text for review in spliced_reviews)
    for review in spliced_reviews:
        assert len(review.annotations) == sum(map(review.text.count, CATEGORY_BY_TERM))


def test_splicing_skips_review_with_annotation_that_has_no_span():
    unlocated_reviews = replace_annotation_fields(
        build_tuple_reviews(suffix="呀")[:15], term_span=None, opinion_span=None
    )

    spliced_reviews = splice_reviews(build_tuple_reviews() + unlocated_reviews)

    assert_all_mixed(spliced_reviews)
    assert not any("呀" in review.text for review in spliced_reviews)


def test_splicing_labels_clauses_by_cues_if_data_has_no_spans():
    reviews = replace_annotation_fields(
        build_tuple_reviews(prefix="周一下的单，"), term_span=None, opinion_span=None
    )
    task = Task.for_categories(CATEGORIES)

    spliced_reviews = splice_reviews(reviews, task, CUES)

    # Short texts of one polarity are included, since such data may have none.
    assert {
        frozenset(item.polarity for item in review.annotations) for review in spliced_reviews
    } == {
        frozenset(["positive"]),
        frozenset(["negative"]),
        frozenset(["positive", "negative"]),
    }
    for review in spliced_reviews:
        expected_annotations = {
            Annotation(category=CATEGORY_BY_TERM[term], polarity=POLARITY_BY_OPINION[opinion])
            for term, opinion in product(CATEGORY_BY_TERM, POLARITY_BY_OPINION)
            if term + opinion in review.text
        }
        assert set(review.annotations) == expected_annotations
        # Opposite polarities of one category would merge into a neutral label.
        assert len({item.category for item in review.annotations}) == len(review.annotations)
        assert "下的单" not in review.text  # a clause without a cue has an unknown label
    assert splice_reviews(reviews, task, cues=[]) == []


def test_splicing_keeps_whole_sentence_of_term_without_opinion_span():
    reviews = replace_annotation_fields(
        build_tuple_reviews(prefix="周一下的单。说实话，"), category=None, opinion_span=None
    )

    spliced_reviews = splice_reviews(reviews, Task.for_terms())

    assert_all_mixed(spliced_reviews)
    for review in spliced_reviews:
        for annotation in review.annotations:
            start, end = annotation.term_span
            (opinion,) = [word for word in POLARITY_BY_OPINION if review.text.startswith(word, end)]
            assert review.text[:start].endswith("说实话，")
            assert review.text[start:end] in CATEGORY_BY_TERM
            assert annotation.polarity == POLARITY_BY_OPINION[opinion]


def test_splicing_joins_english_sentences_with_ascii_separators():
    terms = ["tea", "soup", "waiter", "terrace", "menu", "bread"]
    polarity_by_opinion = {
        **dict.fromkeys(["excellent", "truly excellent"], "positive"),
        **dict.fromkeys(["awful", "simply awful"], "negative"),
    }
    reviews = [
        Review(
            id="",
            # Longer than the limit for a Chinese fragment.
            text=f"The {term} was {opinion} when we went there on Monday.",
            split="train",
            annotations=(Annotation(None, polarity, term_span=(4, 4 + len(term))),),
        )
        for term, (opinion, polarity) in product(terms, polarity_by_opinion.items())
    ]

    spliced_reviews = splice_reviews(reviews, Task.for_terms())

    assert_all_mixed(spliced_reviews)
    assert quote_annotations(spliced_reviews) <= quote_annotations(reviews)
    for review in spliced_reviews:
        assert review.text.isascii()
        assert "MondayThe" not in review.text


@pytest.mark.parametrize(
    "reviews",
    [
        pytest.param(build_tuple_reviews()[:16], id="eight clauses per polarity"),
        pytest.param(build_tuple_reviews()[:16] * 5, id="duplicates"),
        pytest.param(
            replace_annotation_fields(build_tuple_reviews(), polarity="positive"), id="one polarity"
        ),
        pytest.param(build_tuple_reviews(split="dev"), id="no training split"),
    ],
)
def test_splicing_returns_no_reviews_for_too_few_clauses(reviews):
    assert splice_reviews(reviews) == []


def test_splicing_returns_no_reviews_for_ratio_zero(citrus_tuples):
    assert splice_corpus(citrus_tuples, [], SpliceSettings(ratio=0)).reviews == []


def test_splice_texts_joins_whole_clauses_deterministically():
    texts = ["Good tea, slow staff.", "Warm bread. Loud music!"]

    spliced_texts = splice_texts(texts, text_count=50)

    clauses = [[text[slice(*span)] for span in split_clauses(text)] for text in spliced_texts]
    assert len(spliced_texts) == 50
    assert set().union(*clauses) == {"Good tea", "slow staff", "Warm bread", "Loud music"}
    assert set(map(len, clauses)) == {1, 2, 3, 4}
    assert splice_texts(texts, text_count=50) == spliced_texts


def test_pipeline_trains_on_spliced_reviews_but_excludes_them_from_metadata(
    build_dataset, settings, tmp_path
):
    training_reviews, dev_reviews = build_tuple_reviews(), build_tuple_reviews("嗯", split="dev")
    corpus = Corpus(task=TUPLE_TASK, reviews=training_reviews + dev_reviews)
    settings = settings.apply_overrides({"splice.ratio": RATIO, "train.epochs": 1})

    dataset, encoder = build_dataset(corpus, settings)
    trained = train_on_dataset(dataset, encoder, settings, checkpoint_directory=tmp_path)

    assert dataset.corpus.reviews == corpus.reviews + splice_reviews(corpus.reviews)
    assert np.array_equal(dataset.labels, dataset.corpus.build_labels())
    spliced_indices = dataset.corpus.get_split_indices(SPLICED_SPLIT)
    assert len(spliced_indices) == RATIO * len(training_reviews)
    training_indices = corpus.get_split_indices("train")
    trainer = build_trainer(dataset, encoder, settings)
    assert trainer.train_indices == training_indices + spliced_indices

    # The concatenated cache returns each review's own states.
    review_indices = [spliced_indices[-1], 0, spliced_indices[0]]
    reviews = list(encoder.tokenizer.tokenize(dataset.corpus.texts[i] for i in review_indices))
    expected_states = encoder.compute_frozen_states(reviews)
    assert_close(dataset.states.get_states(review_indices), expected_states, atol=0.005, rtol=0)

    metadata = trained.model.metadata
    expected_counts = corpus.count_classes(corpus.build_labels()[training_indices])
    assert np.array_equal(metadata.calibration.class_counts, expected_counts)
    assert set(metadata.training_text_hashes.tolist()) == set(map(hash_text, corpus.texts))
    assert metadata.training_lengths.max_token_count == max(map(len, corpus.texts))
