"""Training from an initial model: the inherited settings, weights, cues and calibration."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from aspectgraph import Analyzer, UserError, train_model
from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.splits import assign_splits
from aspectgraph.inference.metadata import HEAD_FILE, ModelMetadata
from aspectgraph.models.base import HeadDimensions
from aspectgraph.models.network import HEAD_CLASS_BY_NAME
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.schema import NEGATIVE, NEUTRAL
from aspectgraph.settings import DataSettings, Settings
from aspectgraph.task import Task
from aspectgraph.training import fine_tuning, pipeline
from aspectgraph.training.fine_tuning import load_initial_model
from aspectgraph.training.initial_model import inherit_settings
from aspectgraph.training.weight_transfer import copy_head, select_nearest_categories

STORED_MODELS = Path(__file__).parent / "fixtures/format1"
FROZEN_WEIGHTS = {
    "train.epochs": 1,
    "train.learning_rate": 1e-12,
    "train.encoder_learning_rate": 1e-12,
}


def load_sample(task="auto", review_count=20):
    settings = DataSettings(task=task)
    corpus = load_corpus(get_sample_path(), settings)
    return assign_splits(corpus.select_reviews(range(review_count)), settings)


def rename_categories(corpus, new_name_by_old):
    def rename(annotation):
        name = new_name_by_old.get(annotation.category, annotation.category)
        return annotation._replace(category=name)

    names = sorted(new_name_by_old.get(name, name) for name in corpus.task.categories)
    return replace(
        corpus,
        task=Task.for_categories(names, corpus.task.extracts_opinions),
        reviews=[
            review._replace(annotations=tuple(map(rename, review.annotations)))
            for review in corpus.reviews
        ],
    )


@pytest.fixture
def fine_tune(tmp_path):
    def train(initial_model, corpus, overrides=FROZEN_WEIGHTS):
        overrides = overrides | {"train.initial_model": str(initial_model)}
        return pipeline.train_on_corpus(corpus, Settings().apply_overrides(overrides), tmp_path)

    return train


def get_category_rows(model, category):
    index = model.metadata.task.categories.index(category)
    weights = model.network.members[0].get_category_weights()
    return torch.cat([rows[index].flatten() for rows in weights.values()])


def test_categories_start_from_same_name_or_nearest_category(fine_tune):
    corpus = rename_categories(load_sample(review_count=40), {"物流": "一号", "口感": "二号"})
    initial = TorchEngine.load(resolve_model_directory("general"))

    model = fine_tune("general", corpus).model

    for category, source in {"一号": "物流", "二号": "口味", "价格": "价格"}.items():
        expected_rows = get_category_rows(initial, source)
        torch.testing.assert_close(get_category_rows(model, category), expected_rows)
    for name in ("span_head.link_projection.weight", "opinion_classifier.bias"):
        actual, expected = (m.network.members[0].state_dict()[name][:3] for m in (model, initial))
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["rbg", "atae-lstm", "ian", "aen", "bert-lstm"])
def test_copy_head_reorders_categories_and_keeps_unmatched_ones(name):
    source, target = (
        HEAD_CLASS_BY_NAME[name](
            Settings(),
            Task.for_categories(categories, extracts_opinions=True),
            HeadDimensions(encoder_width=8, tag_count=0),
        )
        for categories in ("ab", "bca")
    )
    initial_weights = {key: rows.clone() for key, rows in target.get_category_weights().items()}

    copy_head(source, target, [1, None, 0])

    assert initial_weights
    for key, rows in target.get_category_weights().items():
        assert rows[[2, 0]].equal(source.get_category_weights()[key])
        assert rows[1].equal(initial_weights[key][1])


def test_nearest_category_prefers_specific_over_frequent_source():
    is_mentioned = np.array([[1, 0], [0, 0], [0, 0], [0, 0]], bool)
    frequent, specific = [1, 1, 1, 1], [0.8, 0.1, 0, 0]

    indices = select_nearest_categories(is_mentioned, np.array([frequent, specific]).T)

    assert indices == [1, None]


def test_untrained_copy_predicts_like_initial_model(fine_tune, model_directory, analyzer, citrus):
    """This requires the initial model's encoder, tags, cues and head."""
    corpus = load_sample("category")
    trained = fine_tune(model_directory, corpus)

    requests = list(analyzer.build_requests(citrus.texts[100:110], None, None))
    actual, expected = (
        engine.predict_batch(Analyzer(engine.metadata, engine).preprocess_requests(requests))
        for engine in (trained.model, TorchEngine.load(model_directory))
    )
    assert trained.model.metadata.cues == analyzer.metadata.cues != []
    for actual_output, expected_output in zip(actual, expected, strict=True):
        assert actual_output.mention_logits == pytest.approx(expected_output.mention_logits, 1e-3)
    metadata = trained.model.metadata
    assert metadata.settings.train.initial_model == model_directory.name
    assert set(analyzer.metadata.training_text_hashes) <= set(metadata.training_text_hashes)


def test_small_dev_split_keeps_last_epoch_and_unseen_polarities(fine_tune):
    corpus = load_sample()
    reviews = [
        review._replace(
            annotations=tuple(item._replace(polarity="positive") for item in review.annotations)
        )
        for review in corpus.reviews
    ]

    overrides = FROZEN_WEIGHTS | {"train.epochs": 2}
    trained = fine_tune("general", replace(corpus, reviews=reviews), overrides)

    assert trained.history[0]["dev_score"] == trained.history[1]["dev_score"]
    assert trained.best_epoch["epoch"] == 2
    class_counts = np.array(trained.model.metadata.calibration.class_counts)
    assert class_counts[:, [NEGATIVE, NEUTRAL]].any(0).all()
    (result,) = Analyzer(trained.model.metadata, trained.model).predict(["快递太慢了"])
    assert [(item.aspect, item.polarity) for item in result.opinions] == [("物流", "negative")]


def test_category_outside_train_split_is_kept_only_if_initial_model_has_it():
    corpus = load_corpus(get_sample_path(), DataSettings())
    reviews = [
        review._replace(split="test")
        if {"价格", "口感"} & {annotation.category for annotation in review.annotations}
        else review
        for review in corpus.reviews
    ]
    known_categories = load_initial_model(resolve_model_directory("general")).categories

    corpus = assign_splits(replace(corpus, reviews=reviews), DataSettings(), known_categories)

    assert {"价格", "口感"} & set(corpus.task.categories) == {"价格"}


@pytest.mark.slow
def test_large_dev_split_selects_epoch(fine_tune, monkeypatch):
    monkeypatch.setattr(fine_tuning, "MIN_DEV_REVIEWS", 1)

    trained = fine_tune("general", load_sample(), FROZEN_WEIGHTS | {"train.epochs": 2})

    assert trained.best_epoch["epoch"] == 1  # the first of two equal scores


def test_explicit_settings_override_inherited_ones():
    initial_model = load_initial_model(STORED_MODELS / "student")
    overrides = {"gcn.layers": 3, "encoder.tune_layers": 0}  # the latter equals the usual default

    inherited = inherit_settings(Settings(), initial_model)
    overridden = inherit_settings(Settings().apply_overrides(overrides), initial_model)

    assert inherited.model.width == initial_model.settings.model.width != Settings().model.width
    assert inherited.encoder.tune_layers == "all"
    assert (overridden.gcn.layers, overridden.encoder.tune_layers) == (3, 0)
    with pytest.raises(UserError, match=r"model\.width is 200, but the initial model has"):
        inherit_settings(Settings().apply_overrides({"model.width": 200}), initial_model)


def test_pretrained_encoder_is_frozen_even_if_initial_model_tuned_it():
    initial_model = load_initial_model(STORED_MODELS / "student")
    tuned_settings = initial_model.settings.apply_overrides(
        {"encoder.name": "bert", "encoder.depth": 1.0, "encoder.adapter_rank": 8}
    )

    encoder = inherit_settings(Settings(), initial_model._replace(settings=tuned_settings)).encoder

    assert (encoder.depth, encoder.tune_layers, encoder.adapter_rank) == (1.0, 0, 0)


def test_invalid_initial_model_raises_user_error(tmp_path):
    directory = shutil.copytree(STORED_MODELS / "student", tmp_path / "student")
    with pytest.raises(UserError, match="is the initial model"):
        train_model("citrus", directory, initial_model=directory)
    with pytest.raises(UserError, match="not a model directory or a ready model"):
        train_model("citrus", tmp_path / "model", initial_model="generall")

    metadata = ModelMetadata.load(directory)
    (directory / HEAD_FILE).unlink()
    metadata.save(directory)
    with pytest.raises(UserError, match="has no PyTorch weights"):
        train_model("citrus", tmp_path / "model", initial_model=directory)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["category", "term", "tuple"])
@pytest.mark.parametrize(
    "name", ["category", "term", "tuple", "student", "aen", "atae-lstm", "ian", "bert-lstm"]
)
def test_format1_model_is_fine_tuned_on_any_task(fine_tune, name, task):
    corpus = rename_categories(load_sample(), {"物流": "配送"})
    if task != "tuple":
        corpus = load_sample(task)

    model = fine_tune(STORED_MODELS / name, corpus, FROZEN_WEIGHTS | {"gcn.layers": 3}).model

    initial_weights = TorchEngine.load(STORED_MODELS / name).network.heads.state_dict()
    key = next(key for key in initial_weights if ".weight" in key)
    torch.testing.assert_close(model.network.heads.state_dict()[key], initial_weights[key])
    assert model.metadata.task.categories == corpus.task.categories
