"""The hyperparameter search: pruning, resuming and shared storage."""

from dataclasses import replace
from typing import ClassVar

import optuna
import pytest

from aspectgraph.errors import UserError
from aspectgraph.settings import SearchSettings
from aspectgraph.training import search, studies
from aspectgraph.training.search import format_apply_command, run_search, select_best_trial

DEPTHS = [2, 1, 3, 0]
DEPTH_SEARCH = SearchSettings(epochs=3, space={"gcn": {"layers": DEPTHS}})
DEV_SCORE_BY_DEPTH = {0: 10, 1: 50, 2: 60, 3: 70}


@pytest.fixture(scope="module")
def dataset_and_encoder(small_corpus, build_dataset, settings):
    return build_dataset(small_corpus, settings)


@pytest.fixture
def fake_trainer(monkeypatch):
    """Replaces the search's Trainer with a class that reports DEV_SCORE_BY_DEPTH."""

    class FakeTrainer:
        trial_settings: ClassVar[list] = []  # of every started trial
        crashing_trial_number = None  # counted from 1
        epoch_count = DEPTH_SEARCH.epochs

        def __init__(self, encoder, dataset, settings, initial_model, train_indices):
            self.trial_settings.append(settings)
            if len(self.trial_settings) == self.crashing_trial_number:
                raise SystemExit  # Optuna leaves the trial RUNNING, as for a killed process
            self.best_epoch = {"dev_score": DEV_SCORE_BY_DEPTH[settings.gcn.layers]}

        def run_epochs(self):
            return ({"epoch": epoch} for epoch in range(1, self.epoch_count + 1))

        @classmethod
        def get_started_depths(cls):
            return [settings.gcn.layers for settings in cls.trial_settings]

    monkeypatch.setattr(search, "create_trainer", FakeTrainer)
    return FakeTrainer


def test_search_prunes_low_scoring_depth_and_selects_best(
    dataset_and_encoder, fake_trainer, tmp_path
):
    trials = run_search(*dataset_and_encoder, DEPTH_SEARCH, tmp_path)

    assert [trial["pruned"] for trial in trials] == [False, False, False, True]
    assert [trial["epochs"] for trial in trials] == [3, 3, 3, 2]
    assert format_apply_command(select_best_trial(trials)) == "dvc exp run -S gcn.layers=3"
    for settings in fake_trainer.trial_settings:
        assert settings.model.pos and settings.model.position


def test_search_resumes_only_with_same_data_and_settings(
    dataset_and_encoder, fake_trainer, tmp_path
):
    dataset, encoder = dataset_and_encoder
    fake_trainer.crashing_trial_number = 3
    with pytest.raises(SystemExit):
        run_search(dataset, encoder, DEPTH_SEARCH, tmp_path)

    trials = run_search(dataset, encoder, DEPTH_SEARCH, tmp_path)

    assert len(trials) == len(DEPTHS)
    resumed_depths = [2, 1, 3, 3, 0]  # only the crashed trial is repeated
    assert fake_trainer.get_started_depths() == resumed_depths

    run_search(replace(dataset, labels=dataset.labels[::-1]), encoder, DEPTH_SEARCH, tmp_path)
    run_search(dataset, encoder, DEPTH_SEARCH.model_copy(update={"epochs": 2}), tmp_path)

    assert fake_trainer.get_started_depths() == resumed_depths + DEPTHS + DEPTHS


def test_search_samples_other_settings_in_space(dataset_and_encoder, tmp_path):
    space = {
        "gcn": {"layers": [0, 1]},
        "train": {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}},
        "model": {"width": [16]},
    }
    search_settings = SearchSettings(trials=3, epochs=1, space=space)

    trials = run_search(*dataset_and_encoder, search_settings, tmp_path)

    assert [trial["settings"]["gcn.layers"] for trial in trials[:2]] == [0, 1]
    learning_rates = {trial["settings"]["train.learning_rate"] for trial in trials}
    assert len(learning_rates) == search_settings.trials


def test_search_reruns_trial_of_crashed_worker(
    dataset_and_encoder, fake_trainer, tmp_path, monkeypatch
):
    storage_url = f"sqlite:///{tmp_path}/shared.db"
    monkeypatch.setenv("OPTUNA_STORAGE", storage_url)
    monkeypatch.setattr(studies, "_HEARTBEAT_SECONDS", 1)
    fake_trainer.crashing_trial_number = 2
    with pytest.raises(SystemExit):
        run_search(*dataset_and_encoder, DEPTH_SEARCH, tmp_path)
    # This trial simulates a second worker that crashed before its first heartbeat.
    optuna.load_study(study_name=None, storage=storage_url).ask()

    trials = run_search(*dataset_and_encoder, DEPTH_SEARCH, tmp_path)

    assert [trial["settings"]["gcn.layers"] for trial in trials] == DEPTHS
    assert sorted(fake_trainer.get_started_depths()) == [0, 1, 1, 2, 3]


def test_storage_url_error_omits_password(dataset_and_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("OPTUNA_STORAGE", "nosuchsql://user:secret@/studies")

    with pytest.raises(UserError, match="cannot open OPTUNA_STORAGE") as error_info:
        run_search(*dataset_and_encoder, DEPTH_SEARCH, tmp_path)

    assert "secret" not in str(error_info.value)
