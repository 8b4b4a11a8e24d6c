"""The shipped models give right answers on plain reviews."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from aspectgraph import Analyzer
from aspectgraph.analysis.model_lookup import READY_MODELS_DIRECTORY
from aspectgraph.evaluation.polarity_leak import measure_polarity_leak, parse_probe_clauses
from aspectgraph.inference import READY_MODEL_NAMES

MAX_MODEL_BYTES = 30 * 10**6
MAX_WRONG_PAIR_PERCENT = 3  # a regression bound; the model cards have the measured rates
PROBES = YAML(typ="safe").load(Path(__file__).parents[1] / "benchmarks/leak_probes.yaml")


@pytest.fixture(
    scope="module", params=["general", pytest.param("general-large", marks=pytest.mark.slow)]
)
def ready_analyzer(request):
    return Analyzer.load(request.param)


def predict_tuples(analyzer, text):
    (result,) = analyzer.predict([text])
    return [
        (opinion.term, opinion.opinion, opinion.aspect, opinion.polarity)
        for opinion in result.opinions
    ]


@pytest.mark.parametrize("model_name", READY_MODEL_NAMES)
def test_ready_model_fits_size_limit(model_name):
    paths = list((READY_MODELS_DIRECTORY / model_name).rglob("*"))

    assert 0 < sum(path.stat().st_size for path in paths) <= MAX_MODEL_BYTES


def test_default_model_is_general_even_beside_directory_of_that_name(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "general").mkdir()

    analyzer = Analyzer.load()

    assert analyzer.metadata.trained_on == "general"
    assert len(analyzer.aspects) == 21


def test_ready_model_extracts_readme_example(ready_analyzer):
    assert predict_tuples(ready_analyzer, "果子很甜，就是快递太慢") == [
        ("果子", "很甜", "口味", "positive"),
        ("快递", "太慢", "物流", "negative"),
    ]


def test_ready_model_keeps_polarity_of_each_clause(ready_analyzer):
    leak = measure_polarity_leak(ready_analyzer.predict, parse_probe_clauses(PROBES["general"]))

    assert leak["correct_clauses"] >= 0.9 * leak["clauses"]
    assert leak["wrong_percent"] <= MAX_WRONG_PAIR_PERCENT


@pytest.mark.parametrize("text", ["昨天下午收到的货。{}", "{}。"])
def test_ready_model_ignores_narration_and_full_stop(ready_analyzer, text):
    review = "外形还可以，声音很清楚，就是价格有点高"

    expected = predict_tuples(ready_analyzer, review)

    assert expected
    assert predict_tuples(ready_analyzer, text.format(review)) == expected


def test_general_gives_same_opinions_in_both_engines():
    text = "房间很干净，前台态度不太好，早餐一般"
    onnx_analyzer, torch_analyzer = (Analyzer.load(engine=name) for name in ("onnx", "float32"))

    assert predict_tuples(onnx_analyzer, text) == predict_tuples(torch_analyzer, text) != []
