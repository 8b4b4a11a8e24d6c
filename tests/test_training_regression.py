"""The benchmark records are valid only while the code trains the same models."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from aspectgraph.models.encoder import get_best_device
from aspectgraph.schema import Corpus
from aspectgraph.task import Task
from helpers import build_trainer

TRAINING_VERSION = 1
EXPECTED_DEV_LOSSES = {  # after one epoch, on categories and on terms
    "rbg": (1.8124, 1.1697),
    "atae-lstm": (1.0478, 1.1152),
    "ian": (1.1137, 1.0994),
    "aen": (1.0375, 1.082),
    "bert-lstm": (1.1153, 1.1046),
    "tfidf": (1.4539, 0.7878),
}


@pytest.mark.skipif(get_best_device().type != "cpu", reason="a GPU rounds differently")
@pytest.mark.parametrize("model_name", EXPECTED_DEV_LOSSES)
def test_dev_loss_matches_benchmarked_code(small_corpus, build_dataset, settings, model_name):
    """To change these losses, raise TRAINING_VERSION and `behaviour` in benchmarks/params.yaml."""
    params = YAML(typ="safe").load(Path(__file__).parents[1] / "benchmarks/params.yaml")
    # Dropout is disabled because its masks differ between processors.
    overrides = {"model.name": model_name, "model.width": 16, "model.dropout": 0, "train.epochs": 1}
    settings = settings.apply_overrides(params["recipes"]["faithful"] | overrides)
    term_reviews = [review for review in small_corpus.reviews if review.term_spans]
    term_corpus = Corpus(task=Task.for_terms(), reviews=term_reviews)

    losses = []
    for corpus in (small_corpus, term_corpus):
        trainer = build_trainer(*build_dataset(corpus, settings), settings)
        losses.append(next(trainer.run_epochs())["dev_loss"])

    assert params["behaviour"] == TRAINING_VERSION
    assert losses == pytest.approx(EXPECTED_DEV_LOSSES[model_name], abs=5e-4)
