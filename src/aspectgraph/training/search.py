"""Search the GCN depth and any other setting in the search space with Optuna, on dev only."""

import logging
import math
from itertools import product
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from aspectgraph.data.splits import select_stable_sample
from aspectgraph.files import hash_directory
from aspectgraph.models.encoder import Encoder
from aspectgraph.settings import Choices, Range, SearchSettings, Settings
from aspectgraph.training.cache_keys import compute_run_key
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.fine_tuning import create_trainer
from aspectgraph.training.initial_model import InitialModel, inherit_settings
from aspectgraph.training.studies import (
    PLAN_INDEX_ATTRIBUTE,
    TrialPlan,
    get_finished_trials,
    open_study,
    run_planned_trials,
)

logger = logging.getLogger(__name__)

type TrialRecord = dict[str, Any]

DEPTH_KEY = "gcn.layers"


def run_search(
    dataset: Dataset,
    encoder: Encoder,
    settings: SearchSettings,
    study_directory: Path,
    initial_model: InitialModel | None = None,
) -> list[TrialRecord]:
    """The `search` stage: run the study's remaining trials, and return the records of all."""
    base_settings = Settings().apply_overrides(
        {"train.epochs": settings.epochs, "model.members": 1}
    )
    train_indices = dataset.corpus.get_split_indices("train")
    sample_size = settings.max_reviews or len(train_indices)
    train_indices = select_stable_sample(dataset.corpus.reviews, train_indices, sample_size)
    space = settings.dimensions
    pretrained_weights = {
        name: parameter.clone()
        for name, parameter in encoder.named_parameters()
        if parameter.requires_grad
    }

    def run_trial(trial: optuna.Trial) -> float:
        overrides = {key: _suggest_value(trial, key, values) for key, values in space.items()}
        trial_settings = inherit_settings(base_settings.apply_overrides(overrides), initial_model)
        encoder.load_state_dict(pretrained_weights, strict=False)  # undoes the previous trial
        trainer = create_trainer(encoder, dataset, trial_settings, initial_model, train_indices)
        for record in trainer.run_epochs():
            trial.report(trainer.best_epoch["dev_score"], record["epoch"])
            if record["epoch"] < trainer.epoch_count and trial.should_prune():
                raise optuna.TrialPruned
        return trainer.best_epoch["dev_score"]

    plan = _plan_trials(space, settings.trials)
    sections = (encoder.settings, base_settings.model, base_settings.gcn, base_settings.train)
    initial_digest = initial_model and hash_directory(initial_model.directory)
    study_key = compute_run_key(
        dataset, encoder, *sections, initial_digest, train_indices, space, plan
    )
    with open_study(f"search-{study_key}", study_directory) as study:
        for trial in run_planned_trials(study, plan, run_trial):
            trial_number = trial.user_attrs[PLAN_INDEX_ATTRIBUTE] + 1
            logger.info("trial %d/%d: %s", trial_number, len(plan), _build_record(trial))
        return [_build_record(trial) for trial in get_finished_trials(study)]


def select_best_trial(trials: list[TrialRecord]) -> TrialRecord:
    return max(trials, key=lambda trial: (not trial["pruned"], trial["dev_score"]))


def format_apply_command(trial: TrialRecord) -> str:
    options = (f"-S {key}={str(value).lower()}" for key, value in trial["settings"].items())
    return f"dvc exp run {' '.join(options)}"


def _plan_trials(space: dict[str, Choices | Range], trial_count: int) -> TrialPlan:
    """Return each trial's fixed values.

    A grid that fits in `trial_count` is enumerated. Otherwise each depth is tried once, and
    Optuna samples all other values.
    """
    choices_by_key = {
        key: list(dict.fromkeys(values))
        for key, values in space.items()
        if isinstance(values, list)
    }
    is_grid = len(choices_by_key) == len(space)
    if is_grid and math.prod(map(len, choices_by_key.values())) <= trial_count:
        combinations = product(*choices_by_key.values())
        return [dict(zip(choices_by_key, values, strict=True)) for values in combinations]
    depth_trials: TrialPlan = [{DEPTH_KEY: depth} for depth in choices_by_key[DEPTH_KEY]]
    return (depth_trials + [{}] * trial_count)[:trial_count]


def _suggest_value(trial: optuna.Trial, key: str, values: Choices | Range) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    return trial.suggest_float(key, values.low, values.high, log=values.log)


def _build_record(trial: FrozenTrial) -> TrialRecord:
    return {
        "settings": trial.params,
        "dev_score": max(trial.intermediate_values.values()),
        "epochs": len(trial.intermediate_values),
        "pruned": trial.state == TrialState.PRUNED,
    }
