"""The scripts in benchmarks/: the generated docs, the run records and the training plan."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.errors import UserError
from aspectgraph.files import read_json
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import NEGATIVE, Annotation, Corpus, OpinionTuple, Review
from aspectgraph.task import Task

BENCHMARKS_DIRECTORY = Path(__file__).parents[1] / "benchmarks"
SOURCE = "sample"
RECORDS_PATH = f"results/runs/{SOURCE}.jsonl"


@pytest.fixture
def benchmarks_copy(tmp_path):
    """A copy of the scripts with 300 rows of data. It is in a clone: records store the commit."""
    clone_command = ["git", "clone", "--quiet", "--no-checkout"]
    subprocess.run([*clone_command, BENCHMARKS_DIRECTORY.parent, tmp_path], check=True)
    directory = tmp_path / "benchmarks"
    source_directory = directory / "datasets" / SOURCE
    source_directory.mkdir(parents=True)
    for script_path in BENCHMARKS_DIRECTORY.glob("*.py"):
        shutil.copy(script_path, directory)
    table = pd.read_csv(get_sample_path(), dtype=str).head(300)
    table.to_csv(source_directory / "reviews.csv", index=False)
    return directory


def build_params(encoder_directory):
    """Return params with six distinct runs: two seeds each of RBG and IAN, and two for tuning."""
    shared_overrides = {
        "data.source": SOURCE,
        "encoder.name": str(encoder_directory),
        "train.epochs": 2,
        "model.width": 16,
        "model.members": 1,
    }
    metric_names = ["polarity.accuracy", "official_f1"]
    tables = {
        "main": {
            "shared": shared_overrides,
            "measures": metric_names,
            "rows": {"RBG": {}, "IAN": {"model.name": "ian", "best_of": "tuning"}},
        },
        "duplicate": {
            "shared": shared_overrides,
            "measures": metric_names,
            "rows": {"RBG": {"gcn.layers": 2}},  # the default value, so the runs equal main's
        },
        "tuning": {
            "shared": shared_overrides | {"evaluate.test": False},
            "seeds": 1,
            "rows": {"low": {"train.learning_rate": 1e-9}, "high": {"train.learning_rate": 0.02}},
        },
    }
    return {
        "data_directory": "datasets",
        "jobs": 1,
        "seeds": 2,
        "behaviour": 1,
        "common": {},
        "tables": tables,
    }


def run_benchmarks(directory, params):
    """Train and summarise the runs of `params`, and return the lines of the records file."""
    YAML().dump(params, directory / "params.yaml")
    for arguments in (["train_runs.py", SOURCE], ["summarise_runs.py"]):
        subprocess.run([sys.executable, *arguments], cwd=directory, check=True)
    return (directory / RECORDS_PATH).read_text().splitlines()


def test_generated_docs_are_up_to_date(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    import render_docs

    for page_path in render_docs.PAGE_PATHS:
        assert page_path.read_text(encoding="utf-8") == render_docs.render_page(page_path)


@pytest.mark.parametrize("line", ['{"settings": {"gcn": {"renamed_key": 2}}}', "{}", '{"sett'])
def test_invalid_run_record_raises_error(monkeypatch, tmp_path, line):
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    import run_records

    monkeypatch.setattr(run_records, "RUNS_DIRECTORY", tmp_path)
    (tmp_path / "camera.jsonl").write_text(f'{{"settings": {{}}}}\n{line}\n')
    with pytest.raises(UserError, match="line 2: invalid run record"):
        run_records.read_records("camera")


@pytest.mark.slow
def test_runs_are_tuned_on_dev_shared_between_tables_and_trained_once(
    benchmarks_copy, tiny_encoder
):
    params = build_params(tiny_encoder)
    initial_lines = run_benchmarks(benchmarks_copy, params)

    # The records are in plan order: RBG twice, IAN twice, then the two tuning runs.
    records = [json.loads(line) for line in initial_lines]
    assert ["test" in record for record in records] == [True] * 4 + [False] * 2
    ian_record, tuning_records = records[2], records[4:]
    best_tuning_record = max(tuning_records, key=lambda record: record["dev_score"])
    assert ian_record["settings"]["train"] == best_tuning_record["settings"]["train"]

    tables = read_json(benchmarks_copy / "results/tables.json")
    assert tables["main"]["RBG"] == tables["duplicate"]["RBG"]
    assert "official_f1" not in tables["main"]["IAN"]
    for row in tables["main"].values():
        low, high = row["polarity.accuracy"]["interval"]
        assert low <= row["polarity.accuracy"]["mean"] <= high

    # A missing record is retrained, the second seeds are deleted, and the others are unchanged.
    params["seeds"] = 1
    (benchmarks_copy / RECORDS_PATH).write_text("\n".join(initial_lines[1:]))
    resumed_lines = run_benchmarks(benchmarks_copy, params)
    assert resumed_lines[1:] == [initial_lines[2], *initial_lines[4:]]

    # Incrementing `behaviour` retrains every run.
    params["behaviour"] = 2
    retrained_lines = run_benchmarks(benchmarks_copy, params)
    assert [json.loads(line)["behaviour"] for line in retrained_lines] == [2] * 4


def test_learning_curve_counts_opinions_on_unlearned_category_as_missed(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    from measure_learning_curves import score_predictions

    annotations = tuple(Annotation(category=name, polarity="negative") for name in ("价格", "物流"))
    corpus = Corpus(
        task=Task.for_categories(["价格", "物流"], extracts_opinions=True),
        reviews=[Review(id="0", text="又贵又慢", annotations=annotations)],
    )
    opinion = OpinionTuple(term_span=None, opinion_span=None, category_index=0, label=NEGATIVE)
    predictions = Predictions(
        mentioned=np.array([[True]]), polarity=np.array([[NEGATIVE]]), opinions=[[opinion]]
    )

    scores = score_predictions(corpus, predictions, model_categories=["物流"])

    assert scores == {"tuple_f1": 66.67, "detection_f1": 66.67}


def test_rank_texts_prefers_uncertain_text_and_defers_its_near_duplicate(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    from review_selection import rank_texts

    texts = ["快递太慢了", "快递太慢啊", "果子很甜的", "果子很甜呀"]

    assert list(rank_texts(texts, [0.8, 0.9, 0.2, 0.1])) == [1, 2, 0, 3]
