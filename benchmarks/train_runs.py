"""Train the runs on one data source that params.yaml defines and results/runs has no record of.

Usage: python train_runs.py SOURCE
"""

import logging
import platform
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

import torch

from aspectgraph.errors import UserError
from aspectgraph.evaluation.tuple_metrics import count_matches
from aspectgraph.training.pipeline import evaluate_split, get_focus_columns, train_on_corpus
from run_records import (
    PARAMS,
    WORK_DIRECTORY,
    Run,
    RunRecord,
    encode_match_counts,
    encode_predictions,
    find_complete_records,
    get_current_commit,
    plan_source_runs,
    read_records,
    write_records,
)


def train_run(run: Run) -> RunRecord:
    """Train and score `run`, and return its record without the commit."""
    settings, corpus = run.settings, run.load_corpus()
    start_time = time.perf_counter()
    trained = train_on_corpus(corpus, settings, WORK_DIRECTORY)
    elapsed_seconds = time.perf_counter() - start_time
    record = run.build_identity() | {
        "device": get_device_name(trained.model.network.encoder.device),
        "seconds": round(elapsed_seconds),  # includes tagging and encoding, unless they are cached
        "epoch": trained.best_epoch["epoch"],
        "dev_score": trained.best_epoch["dev_score"],
        "dev": evaluate_split(trained.model, trained.dataset, "dev", settings).metrics,
    }
    if not settings.evaluate.test:
        return record

    # The bootstrap in summarise_runs.py needs the result of every test review.
    scored = evaluate_split(trained.model, trained.dataset, "test", settings)
    record["test"] = scored.metrics
    if scored.gold.opinions and scored.predictions.opinions:
        match_counts = count_matches(scored.gold.opinions, scored.predictions.opinions)
        record["matches"] = encode_match_counts(match_counts)
    record["focus"] = get_focus_columns(trained.model.metadata, settings)
    record["verdicts"] = encode_predictions(scored.predictions)
    return record


def get_device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name() if device.type == "cuda" else f"{platform.machine()} CPU"


def find_missing_runs(source: str, records: list[RunRecord]) -> list[Run]:
    return [run for run in plan_source_runs(source) if not run.find_record(records)]


def train_missing_runs(source: str) -> None:
    """Save each record as its run finishes, and finally delete the records that no table uses."""
    records = read_records(source)
    commit = get_current_commit()
    threads_per_job = max(1, torch.get_num_threads() // PARAMS["jobs"])
    with ProcessPoolExecutor(
        max_workers=PARAMS["jobs"],
        mp_context=get_context("spawn"),
        initializer=torch.set_num_threads,
        initargs=(threads_per_job,),
    ) as executor:
        # Completing a tuning table adds the runs that name it in `best_of` to the plan.
        while missing_runs := find_missing_runs(source, records):
            print(f"{source}: {len(missing_runs)} runs to train", flush=True)
            futures = [executor.submit(train_run, run) for run in missing_runs]
            for future in as_completed(futures):
                records.append({"commit": commit} | future.result())
                write_records(source, records)
    write_records(source, find_complete_records(plan_source_runs(source)))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        train_missing_runs(sys.argv[1])
    except UserError as error:
        sys.exit(f"error: {error}")
