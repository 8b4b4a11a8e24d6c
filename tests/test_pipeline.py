"""The DVC pipeline, run by the real dvc in a temporary repository with the tiny encoder."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from aspectgraph import Analyzer
from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.storage import read_corpus
from aspectgraph.files import hash_directory, read_json
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.settings import Settings, SpliceSettings
from aspectgraph.text.splicing import splice_corpus

PROJECT_ROOT = Path(__file__).parents[1]
COPIED_DIRECTORIES = ["src", "stages", "data/citrus", "metrics/templates"]
COPIED_FILES = ["dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore"]
ALL_STAGES = {
    "download",
    "prepare",
    "inherit",
    "tag",
    "graph",
    "encode",
    "splice",
    "train",
    "evaluate",
    "search",
}
SOURCE_FILE = "user_reviews.csv"  # beside the repository
TERMINAL_WIDTH = 100
MAX_METRICS_DIFF_LINES = 36


class Repository:
    def __init__(self, path):
        self.path = path

    def run_command(self, command, expect_error=False):
        """Run a shell command in the repository, and return its stdout and stderr."""
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(self.path.parent / "site-cache"),
            "COLUMNS": str(TERMINAL_WIDTH),
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.com",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.com",
        }
        process = subprocess.run(
            command, shell=True, cwd=self.path, env=environment, text=True, capture_output=True
        )
        output = process.stdout + process.stderr
        assert (process.returncode != 0) == expect_error, output
        return output

    def run_stages(self, dvc_command):
        """Run `dvc_command`, and return the names of the stages that it executed."""
        return set(re.findall(r"Running stage '(\w+)'", self.run_command(dvc_command)))

    def commit_all(self):
        self.run_command("git add -A && git commit -qm step")

    def read_test_metrics(self):
        return read_json(self.path / "metrics/test.json")

    def read_predictions(self):
        return pd.read_parquet(self.path / "data/predictions.parquet")


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory, settings):
    """A directory with SOURCE_FILE and `repo`, in which the pipeline was run and committed."""
    directory = tmp_path_factory.mktemp("pipeline")
    repo = Repository(directory / "repo")
    (repo.path / ".dvc").mkdir(parents=True)
    for name in COPIED_DIRECTORIES:
        shutil.copytree(PROJECT_ROOT / name, repo.path / name)
    for name in COPIED_FILES:
        shutil.copy(PROJECT_ROOT / name, repo.path / name)
    pd.read_csv(get_sample_path(), dtype=str).head(200).to_csv(directory / SOURCE_FILE, index=False)
    overrides = {
        "data.source": f"../{SOURCE_FILE}",
        "data.task": "auto",
        "splice.ratio": 0.5,
        "search.epochs": 1,
        "search.trials": 2,
    }
    YAML().dump(settings.apply_overrides(overrides).model_dump(), repo.path / "params.yaml")
    repo.run_command("git init -qb main")
    assert repo.run_stages("dvc repro") == ALL_STAGES
    repo.commit_all()
    return directory


@pytest.fixture
def repo(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path / "copy", symlinks=True)
    return Repository(tmp_path / "copy/repo")


def compute_test_accuracy(predictions):
    mentioned_rows = predictions.query("split == 'test' and gold != 'absent'")
    return 100 * (mentioned_rows.gold == mentioned_rows.polarity).mean()


def merge_polarities(opinions):
    """Return the polarity of one category's `opinions`, which is neutral if they conflict."""
    polarities = {opinion.polarity for opinion in opinions}
    return "neutral" if len(polarities) > 1 else polarities.pop()


def test_second_repro_runs_no_stage(repo):
    assert repo.run_stages("dvc repro") == set()
    assert repo.run_command("git status --porcelain") == ""


def test_metrics_match_output_tables(repo):
    metrics = repo.read_test_metrics()
    assert list(metrics) == ["polarity", "focus", "detection", "official_f1", "mixed", "extraction"]

    expected_accuracy = compute_test_accuracy(repo.read_predictions())
    assert metrics["polarity"]["accuracy"] == pytest.approx(expected_accuracy, abs=0.01)

    opinions = pd.read_parquet(repo.path / "data/found.parquet").query("split == 'test'")
    is_gold, is_predicted = opinions["gold"], opinions["found"]
    expected_f1 = 100 * 2 * (is_gold & is_predicted).sum() / (is_gold.sum() + is_predicted.sum())
    assert metrics["extraction"]["tuple_f1"] == pytest.approx(expected_f1, abs=0.01)


def test_splice_stage_stores_reviews_that_are_neither_counted_nor_scored(repo):
    corpus = read_corpus(repo.path / "data/prepared")
    spliced_corpus = read_corpus(repo.path / "data/spliced")

    assert spliced_corpus.reviews
    assert spliced_corpus == splice_corpus(corpus, [], SpliceSettings(ratio=0.5))
    class_counts = Analyzer.load(repo.path / "data/model").metadata.calibration.class_counts
    assert sum(class_counts[0]) == len(corpus.get_split_indices("train"))
    assert set(repo.read_predictions().text) <= set(corpus.texts)


@pytest.mark.slow
def test_splice_ratio_zero_removes_spliced_reviews_and_retrains(repo):
    head_path = repo.path / "data/model/head.safetensors"
    original_weights = head_path.read_bytes()

    assert repo.run_stages("dvc exp run -S splice.ratio=0") == {"splice", "train", "evaluate"}

    assert not any(repo.path.glob("data/spliced/*"))
    assert head_path.read_bytes() != original_weights


def test_plots_show_renders_plots(repo):
    repo.run_command("dvc plots show")

    html = (repo.path / "dvc_plots/index.html").read_text()
    for title in ("Learning curve", "Confusion matrix", "GCN depth"):
        assert title in html


def test_analyzer_matches_evaluate_stage(repo):
    table = repo.read_predictions()  # one row per review and category
    texts = table.text.unique()
    loaded = Analyzer.load(repo.path / "data/model")
    # The stage scores the stored states of whole reviews, so trimming is disabled to compare them.
    analyzer = Analyzer(replace(loaded.metadata, trims_text=False), loaded.engine)

    opinions_by_row = [
        list(opinions)
        for result in analyzer.predict(texts, aspects=analyzer.aspects, assume_mentioned=True)
        for _, opinions in groupby(result.opinions, attrgetter("aspect"))
    ]
    assert [merge_polarities(opinions) for opinions in opinions_by_row] == list(table.polarity)

    # The table has the probabilities of the category's node, not those of an extracted opinion.
    for opinions, expected_probability in zip(opinions_by_row, table.p_positive, strict=True):
        if not opinions[0].pair:
            assert opinions[0].p_positive == pytest.approx(expected_probability, abs=1e-3)

    detected_aspects = {
        (text, opinion.aspect)
        for text, result in zip(texts, analyzer.predict(texts), strict=True)
        for opinion in result.opinions
    }
    detected_rows = table[table.predicted != "absent"]
    assert detected_aspects == {(row.text, row.aspect) for row in detected_rows.itertuples()}


@pytest.mark.parametrize(
    "override",
    [
        "gcn.layers=3",
        pytest.param("model.pos=false", marks=pytest.mark.slow),
        pytest.param("model.position=false", marks=pytest.mark.slow),
    ],
)
def test_model_override_reruns_only_train_and_evaluate(repo, override):
    assert repo.run_stages(f"dvc exp run -S {override}") == {"train", "evaluate"}

    diff_lines = repo.run_command("dvc metrics diff").splitlines()
    assert 1 < len(diff_lines) <= MAX_METRICS_DIFF_LINES
    assert max(map(len, diff_lines)) <= TERMINAL_WIDTH


@pytest.mark.slow
@pytest.mark.parametrize("override", ["data.task=term", "model.name=ian"])
def test_model_without_detection_has_null_detection_metrics(repo, override):
    repo.run_command(f"dvc exp run -S {override} && dvc metrics diff && dvc plots show")

    metrics = repo.read_test_metrics()
    assert metrics["detection"]["f1"] is None
    assert metrics["official_f1"] is None
    expected_accuracy = compute_test_accuracy(repo.read_predictions())
    assert metrics["polarity"]["accuracy"] == pytest.approx(expected_accuracy, abs=0.01)


def test_invalid_override_fails_with_key_name_and_no_traceback(repo):
    output = repo.run_command("dvc exp run -S gcn.graph=star", expect_error=True)

    assert "gcn.graph is 'star'" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_evaluate_test_false_scores_only_dev(repo):
    assert repo.run_stages("dvc exp run -S evaluate.test=false") == {"evaluate"}
    assert repo.read_test_metrics() == {}
    assert set(repo.read_predictions().split) == {"dev"}


@pytest.mark.slow
def test_label_change_reruns_dependent_stages_and_checkout_restores_outputs(repo):
    def hash_outputs():
        return [hash_directory(repo.path / name) for name in ("data/downloaded", "data/model")]

    original_hashes = hash_outputs()
    source_path = repo.path.parent / SOURCE_FILE
    source_path.write_text(source_path.read_text().replace("neutral", "positive", count=1))

    assert repo.run_stages("dvc repro") == ALL_STAGES - {"inherit", "tag", "encode"}
    for new_hash, original_hash in zip(hash_outputs(), original_hashes, strict=True):
        assert new_hash != original_hash

    repo.commit_all()
    repo.run_command("git checkout -q HEAD~1 && dvc checkout")
    assert hash_outputs() == original_hashes


@pytest.mark.slow
def test_repro_after_clone_and_pull_runs_no_stage(repo):
    repo.run_command(f"dvc remote add -d store {repo.path.parent / 'store'} && dvc push")
    repo.commit_all()
    repo.run_command("git clone -q . ../clone")
    clone = Repository(repo.path.parent / "clone")

    clone.run_command("dvc pull")

    assert clone.run_stages("dvc repro") == set()
    assert hash_directory(clone.path / "data/model") == hash_directory(repo.path / "data/model")


@pytest.mark.slow
def test_queued_experiment_uses_its_code_snapshot_and_relative_source(repo):
    # The metric `queued` exists only in the code that is queued.
    module_path = repo.path / "src/aspectgraph/evaluation/metrics.py"
    source_code = module_path.read_text()
    module_path.write_text(source_code.replace('"detection.f1":', '"queued": 1, "detection.f1":'))
    repo.run_command("dvc exp run --queue --name deep -S gcn.layers=3 && git checkout -- src")

    repo.run_command("dvc exp run --run-all")
    assert repo.run_stages("dvc repro") == set()

    repo.run_command("dvc exp apply deep")
    assert repo.read_test_metrics()["queued"] == 1
    assert read_json(repo.path / "data/model/model.json")["settings"]["gcn"]["layers"] == 3
    # The symlinks in data/links must be recreated for this checkout.
    assert repo.run_stages("dvc repro") == {"download"}


@pytest.mark.slow
def test_download_tracks_source_directory_without_modifying_it(repo):
    source_directory = repo.path.parent / "source"
    source_directory.mkdir()
    (repo.path.parent / SOURCE_FILE).rename(source_directory / "train.csv")
    assert repo.run_stages("dvc exp run -S data.source=../source download") == {"download"}
    assert repo.run_stages("dvc repro download") == set()

    shutil.copy(source_directory / "train.csv", source_directory / "test.csv")
    source_hash = hash_directory(source_directory)
    assert repo.run_stages("dvc repro download") == {"download"}
    assert repo.run_stages("dvc exp run -S data.source=citrus download") == {"download"}

    assert hash_directory(source_directory) == source_hash
    tracked_paths = repo.run_command("git log --all --name-only && git ls-files")
    assert not re.search(r"data/links/\w+/", tracked_paths)  # no file behind a symlink


@pytest.mark.slow
def test_ready_initial_model_determines_encoder_tags_and_cues(repo):
    overrides = {"data.source": f"../{SOURCE_FILE}", "search.epochs": 1, "search.trials": 1}
    YAML().dump(Settings().apply_overrides(overrides).model_dump(), repo.path / "params.yaml")

    repo.run_command("dvc exp run -S train.initial_model=general -S train.epochs=1")

    metadata = Analyzer.load(repo.path / "data/model", "onnx").metadata
    assert metadata.settings.encoder == Analyzer.load("general").metadata.settings.encoder
    assert (metadata.tag_vocabulary, metadata.cues, metadata.tagger_digests) == ([], [], {})
    assert repo.read_test_metrics()["polarity"]["accuracy"] > 70
    assert repo.run_stages("dvc repro") == set()


@pytest.mark.slow
def test_initial_model_directory_is_inherited_and_tracked(repo, model_directory):
    initial_directory = shutil.copytree(model_directory, repo.path.parent / "initial")
    overrides = "-S train.initial_model=../initial -S model.width=32"
    repo.run_command(f"dvc exp run {overrides} train")

    initial_metadata = ModelMetadata.load(initial_directory)
    metadata = ModelMetadata.load(repo.path / "data/model")
    assert metadata.tag_vocabulary == initial_metadata.tag_vocabulary
    assert set(initial_metadata.cues) <= set(metadata.cues)
    assert repo.run_stages("dvc repro inherit") == set()

    shutil.copytree(repo.path / "data/model", initial_directory, dirs_exist_ok=True)
    assert repo.run_stages("dvc repro inherit") == {"inherit"}
