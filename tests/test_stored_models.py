"""Model directories written by a release load, and predict as that release did."""

from dataclasses import asdict
from pathlib import Path

import pytest

from aspectgraph import Analyzer
from aspectgraph.files import read_json

FORMAT_1_DIRECTORY = Path(__file__).parent / "fixtures/format1"
RBG_MODELS = ["category", "term", "tuple", "student"]
BASELINE_MODELS = ["atae-lstm", "ian", "aen", "bert-lstm"]
MODELS_AND_ENGINES = [
    *((name, engine) for name in RBG_MODELS for engine in ("onnx", "float32")),
    *((name, "float32") for name in BASELINE_MODELS),
]


@pytest.mark.parametrize(("model_name", "engine"), MODELS_AND_ENGINES)
def test_format_1_model_predicts_as_released(model_name, engine):
    recorded = read_json(FORMAT_1_DIRECTORY / f"{model_name}.json")
    analyzer = Analyzer.load(FORMAT_1_DIRECTORY / model_name, engine)

    results = analyzer.predict(recorded["texts"], recorded["aspects"])

    assert any(result.opinions for result in results)
    for result, expected_result in zip(results, recorded["results"][engine], strict=True):
        assert result.status == expected_result["status"]
        for opinion, expected in zip(result.opinions, expected_result["opinions"], strict=True):
            actual = {field: asdict(opinion)[field] for field in expected}
            assert actual == pytest.approx(expected, abs=1e-3)
