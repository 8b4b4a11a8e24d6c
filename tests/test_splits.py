"""Assigning reviews to the train, dev and test splits."""

from collections import Counter

import pytest

from aspectgraph.data.splits import assign_splits, find_split_files
from aspectgraph.errors import UserError
from aspectgraph.schema import Annotation, Corpus, Review
from aspectgraph.settings import DataSettings
from aspectgraph.task import Task

TASK = Task.for_categories(["taste"])


def build_texts(start, stop):
    return [f"第{number}条" for number in range(start, stop)]


def build_reviews(texts, split=None):
    annotation = Annotation(category="taste", polarity="positive")
    return [Review(id=text, text=text, split=split, annotations=(annotation,)) for text in texts]


def compute_split_by_text(texts, **data_settings):
    corpus = Corpus(task=TASK, reviews=build_reviews(texts))
    corpus = assign_splits(corpus, DataSettings(**data_settings))
    return {review.text: review.split for review in corpus.reviews}


def test_assign_splits_depends_only_on_text():
    small_assignment = compute_split_by_text(build_texts(0, 300))
    large_assignment = compute_split_by_text(reversed(build_texts(0, 2000)))
    assert small_assignment.items() <= large_assignment.items()
    split_sizes = Counter(large_assignment.values())
    assert 160 < split_sizes["dev"] < 240
    assert 160 < split_sizes["test"] < 240


def test_assign_splits_ignores_case_width_and_punctuation():
    text_pairs = [(f"OK好吃{number}", f"ｏｋ， 好吃！{number}") for number in range(200)]
    split_by_text = compute_split_by_text(text for pair in text_pairs for text in pair)
    assert all(split_by_text[text] == split_by_text[variant] for text, variant in text_pairs)


def test_assign_splits_removes_test_texts_from_train_and_creates_dev():
    train_reviews = build_reviews(build_texts(0, 100), "train")
    test_reviews = build_reviews(build_texts(90, 120), "test")
    corpus = assign_splits(Corpus(task=TASK, reviews=train_reviews + test_reviews), DataSettings())
    assert corpus.select_reviews(corpus.get_split_indices("test")).texts == build_texts(90, 120)
    assert len(corpus.reviews) == 120
    assert corpus.get_split_indices("dev")


def test_assign_splits_removes_category_without_training_opinion(caplog):
    price_annotations = (Annotation(category="price", polarity="negative"),)
    reviews = [
        *build_reviews(build_texts(0, 30), "train"),
        Review(id="a", text="贵", split="test", annotations=price_annotations),
    ]
    corpus = Corpus(task=Task.for_categories(["price", "taste"]), reviews=reviews)
    corpus = assign_splits(corpus, DataSettings())
    assert corpus.task == TASK
    assert corpus.reviews[-1] == Review(id="a", text="贵", split="test")
    assert "the train split has no opinion on them: price" in caplog.text


def test_max_reviews_preserves_split_fractions_and_selects_nested_samples():
    small_sample = compute_split_by_text(build_texts(0, 2000), max_reviews=100)
    large_sample = compute_split_by_text(build_texts(0, 2000), max_reviews=500)
    assert 97 <= len(small_sample) <= 100
    assert 8 <= Counter(small_sample.values())["dev"] <= 12
    assert small_sample.items() <= large_sample.items()


def test_assign_splits_requires_three_unique_texts():
    assert sorted(compute_split_by_text(["甲", "乙", "丙"]).values()) == ["dev", "test", "train"]
    with pytest.raises(UserError, match="too few unique reviews"):
        compute_split_by_text(["甲", "乙"])


def test_find_split_files_parses_file_names(tmp_path):
    for file_name in ("Train.csv", "my_val.xlsx", "notes.csv", "~$my_val.xlsx"):
        (tmp_path / file_name).touch()
    assert find_split_files(tmp_path) == {
        tmp_path / "Train.csv": "train",
        tmp_path / "my_val.xlsx": "dev",
    }
    (tmp_path / "train-old.csv").touch()
    with pytest.raises(UserError, match="must contain one train file"):
        find_split_files(tmp_path)
