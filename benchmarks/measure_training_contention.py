"""Measure how much slower training is while another program uses one core.

Each spin count of GNU OpenMP is measured in a process of its own, since it is read on import.
Run this on an idle Linux machine.

Usage: python measure_training_contention.py [SPIN_COUNT ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

from aspectgraph.analysis.model_lookup import READY_MODELS_DIRECTORY
from aspectgraph.data.download import read_source
from aspectgraph.data.splits import assign_splits
from aspectgraph.files import write_json
from aspectgraph.models.encoder import Encoder
from aspectgraph.settings import Settings
from aspectgraph.training.pipeline import prepare_dataset, train_on_dataset
from run_records import RESULTS_DIRECTORY
from timing_helpers import describe_machine, disable_gpus, measure_seconds, round_floats

GNU_DEFAULT_SPIN_COUNT = "300000"
# The default head, for one epoch on the stored states of a small encoder that needs no download.
OVERRIDES = {
    "data.max_reviews": 300,
    "encoder.name": str(READY_MODELS_DIRECTORY / "general/encoder"),
    "train.epochs": 1,
}


@contextmanager
def occupy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def measure_training() -> dict[str, float]:
    """Return the wall time of the same training run, alone and beside a busy process."""
    settings = Settings().apply_overrides(OVERRIDES)
    corpus = assign_splits(read_source(settings.data), settings.data)
    encoder = Encoder(settings.encoder)
    with tempfile.TemporaryDirectory() as directory:
        dataset = prepare_dataset(corpus, encoder, settings, Path(directory))

        def train() -> None:
            train_on_dataset(dataset, encoder, settings, Path(directory))

        train()  # warms up PyTorch's kernels
        idle_seconds = measure_seconds(train)
        with occupy_core():
            busy_seconds = measure_seconds(train)
    return {
        "idle_seconds": idle_seconds,
        "busy_seconds": busy_seconds,
        "slowdown": busy_seconds / idle_seconds,
    }


def main() -> None:
    disable_gpus()
    os.environ["TQDM_DISABLE"] = "1"
    # Importing aspectgraph has set its own spin count.
    spin_counts = sys.argv[1:] or [os.environ["GOMP_SPINCOUNT"], GNU_DEFAULT_SPIN_COUNT]
    result_by_spin_count = {}
    for spin_count in spin_counts:
        os.environ["GOMP_SPINCOUNT"] = spin_count
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            result = round_floats(executor.submit(measure_training).result())
        print(spin_count, json.dumps(result), flush=True)
        result_by_spin_count[spin_count] = result
    write_json(
        RESULTS_DIRECTORY / "training_contention.json",
        {"machine": describe_machine(), "spin_counts": result_by_spin_count},
    )


if __name__ == "__main__":
    main()
