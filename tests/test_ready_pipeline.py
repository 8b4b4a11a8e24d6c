"""The DVC project in ready/ rebuilds both models, here from made-up data and the tiny encoder."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from aspectgraph.data.general import compute_review_id
from aspectgraph.files import read_json

PROJECT_DIRECTORY = Path(__file__).parents[1]
LABEL_COLUMNS = ["aspect", "polarity", "start", "end", "opinion_start", "opinion_end"]


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def get_label_cells(annotation):
    no_span = ("", "")
    spans = (*(annotation.term_span or no_span), *(annotation.opinion_span or no_span))
    return [annotation.category, annotation.polarity, *spans]


def write_made_up_data(directory, corpus):
    """Replace the general corpus and the zero-shot data with the reviews of `corpus`."""
    labels_directory = directory / "data/general/labels"
    for name, split in {
        "train": "train",
        "dev": "dev",
        "test": "test",
        "second-pass": "test",
    }.items():
        rows = [
            [compute_review_id(review.text), *get_label_cells(annotation)]
            for review in corpus.reviews
            for annotation in review.annotations
            if review.split == split
        ]
        write_csv(labels_directory / f"{name}.csv", ["id", *LABEL_COLUMNS], rows)
    write_csv(directory / "data/general/written.csv", ["kind", "text", *LABEL_COLUMNS], [])
    write_csv(
        directory / "ready/texts.csv", ["cat", "review"], [["水果", text] for text in corpus.texts]
    )
    cosmetics_row = ["快递太慢", "物流", "negative", 0, 2, 2, 4]
    write_csv(
        directory / "ready/sets/cosmetics/test.csv", ["text", *LABEL_COLUMNS], [cosmetics_row]
    )
    asap_rows = [["很甜", 1, -2], ["太贵", -2, -1]]
    write_csv(
        directory / "ready/sets/asap/test.csv", ["review", "Food#Taste", "Price#Level"], asap_rows
    )


@pytest.mark.slow
def test_ready_pipeline_builds_and_scores_both_models(tmp_path, small_corpus, tiny_encoder):
    ignore = shutil.ignore_patterns(
        "ready_models", "work", "metrics", "__pycache__", "cache", "tmp"
    )
    for name in ("src", "ready", "data/citrus"):
        shutil.copytree(PROJECT_DIRECTORY / name, tmp_path / name, ignore=ignore)
    (tmp_path / "benchmarks").mkdir()
    shutil.copy(PROJECT_DIRECTORY / "benchmarks/leak_probes.yaml", tmp_path / "benchmarks")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write_made_up_data(tmp_path, small_corpus)
    params = YAML(typ="safe").load(tmp_path / "ready/params.yaml")
    params |= {"text_files": ["texts.csv"], "data_directory": "sets"}
    params["general-large"] |= {
        "encoder.name": str(tiny_encoder),
        "model.width": 16,
        "train.epochs": 1,
    }
    params["general"] |= {"student.layers": 1, "student.width": 32, "train.epochs": 1}
    YAML().dump(params, tmp_path / "ready/params.yaml")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "ASPECTGRAPH_DOWNLOADS": str(tmp_path / "cache"),
    }

    subprocess.run(["dvc", "repro"], cwd=tmp_path / "ready", env=environment, check=True)

    test_review_count = len(small_corpus.get_split_indices("test"))
    for model_name in ("general", "general-large"):
        assert (tmp_path / "src/aspectgraph/ready_models" / model_name / "model.json").exists()
        metrics = read_json(tmp_path / f"ready/metrics/{model_name}.json")
        assert metrics["test"]["reviews"] == test_review_count
    assert read_json(tmp_path / "ready/metrics/agreement.json")["tuple_f1"] == 100
