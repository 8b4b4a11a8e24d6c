"""Run a plan of Optuna trials, in one process or in several workers that use the same storage."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from aspectgraph.errors import UserError, get_first_line

PLAN_INDEX_ATTRIBUTE = "place"  # the user attribute that stores a trial's index in the plan
_FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED)
_HEARTBEAT_SECONDS = 20  # after two missed heartbeats, another worker reruns the trial
_POLL_SECONDS = 1
_STORAGE_RETRY_SECONDS = 3

type TrialPlan = list[dict[str, Any]]  # the fixed parameters of each trial; the rest are sampled


class _PlanExhaustedError(Exception):
    """Another worker claimed the last plan index first."""


@contextmanager
def open_study(name: str, directory: Path) -> Iterator[optuna.Study]:
    """Create or resume the study `name`.

    It is stored at the URL in OPTUNA_STORAGE, which is an environment variable because it may
    contain a password. Without that variable, it is an SQLite file in `directory`.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    if storage_url := os.environ.get("OPTUNA_STORAGE"):
        yield _create_or_load_study(name, _open_shared_storage(storage_url))
        return
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / f"{name}.lock"):  # concurrent experiments may open the same study
        study = _create_or_load_study(name, f"sqlite:///{directory / name}.db")
        # The lock is exclusive, so the process of any running trial has exited.
        for interrupted_trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(interrupted_trial.number, state=TrialState.FAIL)
        yield study


def run_planned_trials(
    study: optuna.Study, plan: TrialPlan, objective: Callable[[optuna.Trial], float]
) -> Iterator[FrozenTrial]:
    """Run and yield unclaimed trials of `plan`, until the workers have finished all of them."""
    claimed_trial_numbers: list[int] = []

    def claim_and_run_trial(trial: optuna.Trial) -> float:
        plan_index = _assign_plan_indices(study)[trial.number]
        if plan_index >= len(plan):
            raise _PlanExhaustedError
        trial.set_user_attr(PLAN_INDEX_ATTRIBUTE, plan_index)
        claimed_trial_numbers.append(trial.number)
        # Seeded by plan index, so that a resumed study samples the same as an uninterrupted one.
        base_sampler = optuna.samplers.TPESampler(seed=plan_index)
        study.sampler = optuna.samplers.PartialFixedSampler(plan[plan_index], base_sampler)
        return objective(trial)

    while len(get_finished_trials(study)) < len(plan):
        _fail_abandoned_trials(study)
        claimed_indices = set(_assign_plan_indices(study).values())
        if claimed_indices.issuperset(range(len(plan))):
            time.sleep(_POLL_SECONDS)
            continue
        study.optimize(claim_and_run_trial, n_trials=1, catch=_PlanExhaustedError)
        if claimed_trial_numbers:
            yield study.trials[claimed_trial_numbers.pop()]


def get_finished_trials(study: optuna.Study) -> list[FrozenTrial]:
    """Return the completed and pruned trials, in plan order."""
    trial_by_index = {
        trial.user_attrs[PLAN_INDEX_ATTRIBUTE]: trial
        for trial in study.get_trials(states=_FINISHED_STATES)
    }
    return [trial_by_index[plan_index] for plan_index in sorted(trial_by_index)]


def _fail_abandoned_trials(study: optuna.Study) -> None:
    """Mark the trials of dead workers as failed, which releases their plan indices."""
    optuna.storages.fail_stale_trials(study)
    # Optuna does not detect a worker that died before its first heartbeat.
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        age_seconds = time.time() - trial.datetime_start.timestamp() if trial.datetime_start else 0
        if PLAN_INDEX_ATTRIBUTE not in trial.user_attrs and age_seconds > 2 * _HEARTBEAT_SECONDS:
            study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)


def _assign_plan_indices(study: optuna.Study) -> dict[int, int]:
    """Map the number of each running or finished trial to its plan index.

    Trials without a stored index get the lowest free ones, so all workers compute the same map.
    """
    trials = study.get_trials(deepcopy=False, states=(*_FINISHED_STATES, TrialState.RUNNING))
    index_by_number = {
        trial.number: trial.user_attrs[PLAN_INDEX_ATTRIBUTE]
        for trial in trials
        if PLAN_INDEX_ATTRIBUTE in trial.user_attrs
    }
    free_indices = sorted(set(range(len(trials))) - set(index_by_number.values()))
    unassigned_numbers = [trial.number for trial in trials if trial.number not in index_by_number]
    return index_by_number | dict(zip(unassigned_numbers, free_indices, strict=False))


def _open_shared_storage(url: str) -> optuna.storages.RDBStorage:
    try:
        try:
            return optuna.storages.RDBStorage(url, heartbeat_interval=_HEARTBEAT_SECONDS)
        except SQLAlchemyError:
            time.sleep(_STORAGE_RETRY_SECONDS)  # another worker may be creating the tables
            return optuna.storages.RDBStorage(url, heartbeat_interval=_HEARTBEAT_SECONDS)
    except (SQLAlchemyError, ImportError) as error:
        raise UserError(f"cannot open OPTUNA_STORAGE: {get_first_line(error)}") from None


def _create_or_load_study(name: str, storage: str | optuna.storages.BaseStorage) -> optuna.Study:
    return optuna.create_study(
        storage=storage,
        study_name=name,
        direction="maximize",
        # Deep networks converge slowly at first, so no trial is pruned after its first epoch.
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2),
        load_if_exists=True,
    )
