import os
import shlex
import shutil
from itertools import product

import pytest
import torch
from playwright.sync_api import sync_playwright

from aspectgraph import Analyzer
from aspectgraph.cli import main
from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.splits import assign_splits
from aspectgraph.models.encoder import Encoder
from aspectgraph.settings import DataSettings, PosSettings, Settings
from aspectgraph.text.pos_tagging import Tagger
from aspectgraph.training.pipeline import prepare_dataset, train_model
from helpers import save_tiny_encoder

torch.set_num_threads(1)  # threads only add overhead on tiny tensors

# (category, polarity, clause). The tiny model is trained to memorize these.
TASTE_CLAUSES = [("口感", "positive", "果子很甜"), ("口感", "negative", "果子太酸")]
DELIVERY_CLAUSES = [
    ("物流", "negative", "就是快递太慢"),
    ("物流", "negative", "快递太慢"),
    ("物流", "positive", "快递很快"),
]


@pytest.fixture(scope="session")
def citrus():
    corpus = load_corpus(get_sample_path(), DataSettings(task="category"))
    return assign_splits(corpus, DataSettings())


@pytest.fixture(scope="session")
def small_corpus(citrus):
    return assign_splits(citrus, DataSettings(max_reviews=120))


@pytest.fixture(scope="session")
def tagger():
    return Tagger(PosSettings())


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory, citrus):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"), citrus.texts)


@pytest.fixture(scope="session")
def settings(tiny_encoder):
    return Settings().apply_overrides(
        {
            "data.task": "category",
            "encoder.name": str(tiny_encoder),
            "encoder.precision": "float32",
            "model.members": 1,
            "model.width": 16,
            "model.gru_span": 8,
            "splice.ratio": 0,
            "cues.min_reviews": 2,
            "train.epochs": 2,
        }
    )


@pytest.fixture(scope="session")
def build_dataset(tmp_path_factory):
    """A function from a corpus and settings to the pipeline's dataset and a fresh encoder."""
    cache_directory = tmp_path_factory.mktemp("dataset_cache")

    def build(corpus, settings):
        encoder = Encoder(settings.encoder)
        return prepare_dataset(corpus, encoder, settings, cache_directory), encoder

    return build


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory, settings):
    """A tiny category model. It cannot learn the whole sample, so simple reviews are added."""
    directory = tmp_path_factory.mktemp("trained")
    data_path = shutil.copy(get_sample_path(), directory / "drilled.csv")
    simple_reviews = [*product(TASTE_CLAUSES, DELIVERY_CLAUSES), *zip(DELIVERY_CLAUSES)]
    with data_path.open("a") as file:
        for index, clauses in enumerate(simple_reviews * 20):
            particles = "啊吧呢哦嗯"[index % 5] * (index % 4)
            text = "，".join(clause for _, _, clause in clauses) + particles
            for category, polarity, _ in clauses:
                file.write(f"d{index},{text},{category},{polarity}\n")
    overrides = {
        "data.source": str(data_path),
        "train.epochs": 6,
        "train.learning_rate": 0.01,
        "model.width": 32,
        "model.gru_span": 16,
    }
    train_model(settings.apply_overrides(overrides), directory / "model")
    return directory / "model"


@pytest.fixture(scope="session")
def analyzer(model_directory):
    return Analyzer.load(model_directory)


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, model_directory):
    """A function that runs a command in this process, in an empty working directory.

    MODEL stands for the tiny model. It returns stdout, or the message if `expect_error` is set.
    """
    monkeypatch.chdir(tmp_path)

    def run(command, *extra_arguments, expect_error=False):
        arguments = shlex.split(command.replace("MODEL", shlex.quote(str(model_directory))))
        monkeypatch.setattr("sys.argv", ["aspectgraph", *arguments, *extra_arguments])
        capsys.readouterr()
        if not expect_error:
            main()
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return run


@pytest.fixture(scope="module")  # while it is open, its event loop blocks asyncio tests
def browser():
    executable = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not executable:
        pytest.fail("these tests require Chromium on the PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
