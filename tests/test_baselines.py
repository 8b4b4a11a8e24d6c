"""Train each baseline on synthetic reviews, and predict with it."""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from aspectgraph import Analyzer, UserError
from aspectgraph.evaluation.metrics import Metrics
from aspectgraph.training.pipeline import train_model
from helpers import BASELINES

# The label codes of a table with one column per category.
POSITIVE_CODE, NEUTRAL_CODE, NEGATIVE_CODE, ABSENT_CODE = 1, 0, -1, -2
CODE_BY_TASTE_CLAUSE = {"很甜": POSITIVE_CODE, "太酸": NEGATIVE_CODE, "": ABSENT_CODE}
CODE_BY_DELIVERY_CLAUSE = {"送得快": POSITIVE_CODE, "等很久": NEGATIVE_CODE, "": ABSENT_CODE}


class TrainedBaseline(NamedTuple):
    name: str
    data_path: Path
    model_directory: Path
    metrics: Metrics


@pytest.fixture(scope="module", params=BASELINES)
def baseline(request, tmp_path_factory, settings):
    directory = tmp_path_factory.mktemp("baseline")
    data_path, model_directory = directory / "reviews.csv", directory / "model"
    combinations = product(range(20), CODE_BY_TASTE_CLAUSE, CODE_BY_DELIVERY_CLAUSE)
    rows = [
        {
            "text": f"第{index}箱，{taste_clause}，{delivery_clause}",
            "口感": CODE_BY_TASTE_CLAUSE[taste_clause],
            "物流": CODE_BY_DELIVERY_CLAUSE[delivery_clause],
        }
        for index, taste_clause, delivery_clause in combinations
    ]
    pd.DataFrame(rows).to_csv(data_path, index=False)
    overrides = {
        "data.source": str(data_path),
        "data.dev_share": 0.3,
        "model.name": request.param,
        "model.width": 32,
        "model.dropout": 0,
        "train.epochs": 12,
        "train.learning_rate": 0.01,
    }
    metrics = train_model(settings.apply_overrides(overrides), model_directory)
    return TrainedBaseline(
        name=request.param, data_path=data_path, model_directory=model_directory, metrics=metrics
    )


def test_baseline_classifies_two_aspects_independently(baseline):
    analyzer = Analyzer.load(baseline.model_directory)

    (result,) = analyzer.predict(["第3箱，很甜，等很久"], aspects=["口感", "物流"])

    assert [opinion.polarity for opinion in result.opinions] == ["positive", "negative"]
    assert baseline.metrics["polarity"]["accuracy"] > 90


def test_only_tfidf_baseline_detects_categories(baseline, run_cli):
    analyzer = Analyzer.load(baseline.model_directory)

    metrics = json.loads(run_cli(f"evaluate {baseline.data_path} -m {baseline.model_directory}"))

    if baseline.name == "tfidf":
        (result,) = analyzer.predict(["第3箱，，等很久"])
        (opinion,) = result.opinions
        assert (opinion.aspect, opinion.evidence) == ("物流", "等很久")
        assert metrics["detection"]["f1"] == 100
    else:
        assert metrics["detection"]["f1"] is None
        assert metrics["official_f1"] is None
        with pytest.raises(UserError, match=f"{baseline.name} cannot detect aspects: give aspects"):
            analyzer.predict(["很甜"])


def test_tfidf_predicts_only_training_classes_of_each_category(settings, tmp_path):
    rows = [
        {
            "text": f"{index}{'酸甜'[index % 2]}",
            "binary": (NEGATIVE_CODE, POSITIVE_CODE)[index % 2],
            "ternary": (NEGATIVE_CODE, NEUTRAL_CODE, POSITIVE_CODE)[index % 3],
            "unmentioned": ABSENT_CODE,
        }
        for index in range(60)
    ]
    data_path = tmp_path / "reviews.csv"
    pd.DataFrame(rows).to_csv(data_path, index=False)
    overrides = {"data.source": str(data_path), "model.name": "tfidf"}
    train_model(settings.apply_overrides(overrides), tmp_path / "model")

    (result,) = Analyzer.load(tmp_path / "model").predict(["酸"])

    assert [opinion.aspect for opinion in result.opinions] == ["binary", "ternary"]
    binary_opinion, ternary_opinion = result.opinions
    assert binary_opinion.p_neutral < 0.1 < ternary_opinion.p_neutral


def test_static_embedding_baseline_rejects_tuned_layers(settings):
    with pytest.raises(UserError, match="ian uses no encoder layer"):
        settings.apply_overrides({"model.name": "ian", "encoder.tune_layers": 1})
