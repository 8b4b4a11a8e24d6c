"""An Analyzer is pickled as a reference to its model."""

import multiprocessing
import pickle
import shutil
from pathlib import Path

import pytest

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis.model_reference import load_referenced_model

STORED_MODELS = Path(__file__).parent / "fixtures/format1"
TEXTS = ["果子很甜，就是快递太慢", "包装很好"]


@pytest.fixture
def user_analyzer(tmp_path, monkeypatch):
    """An analyzer that was loaded from the relative path my-model."""
    load_referenced_model.cache_clear()
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED_MODELS / "student", "my-model")
    return Analyzer.load("my-model", "onnx")


def test_spawned_worker_predicts_like_its_parent():
    analyzer = Analyzer.load(taxonomy={"快递": ["送货"]})

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.apply_async(analyzer.predict, [TEXTS]).get(timeout=120)

    assert results == analyzer.predict(TEXTS)


def test_ready_model_is_found_in_another_installation():
    analyzer = Analyzer.load()
    analyzer._model_reference = analyzer._model_reference._replace(directory=Path("/missing"))

    assert pickle.loads(pickle.dumps(analyzer)).predict(TEXTS) == analyzer.predict(TEXTS)


@pytest.mark.parametrize("moves_model", [False, True])
def test_model_is_found_at_original_path_or_in_working_directory(
    user_analyzer, monkeypatch, moves_model
):
    pickled = pickle.dumps(user_analyzer)
    Path("worker").mkdir()
    if moves_model:
        shutil.move("my-model", "worker")
    monkeypatch.chdir("worker")

    assert pickle.loads(pickled).predict(TEXTS) == user_analyzer.predict(TEXTS)


@pytest.mark.parametrize("replaces_model", [False, True])
def test_missing_or_replaced_model_fails_on_first_use(user_analyzer, replaces_model):
    pickled = pickle.dumps(user_analyzer)
    shutil.rmtree("my-model")
    if replaces_model:
        shutil.copytree(STORED_MODELS / "category", "my-model")

    unpickled = pickle.loads(pickled)

    with pytest.raises(UserError, match=r"missing or has changed: expected it in .*my-model"):
        unpickled.predict(TEXTS)


def test_process_loads_engine_once(user_analyzer):
    pickled = pickle.dumps(user_analyzer)

    assert pickle.loads(pickled).engine is pickle.loads(pickled).engine


def test_analyzer_without_model_directory_cannot_be_pickled(user_analyzer):
    with pytest.raises(pickle.PicklingError, match=r"Analyzer\.load"):
        pickle.dumps(Analyzer(user_analyzer.metadata, user_analyzer.engine))
