"""Measure the time and memory of every stage, command and interface at two sizes, 10× apart.

The inputs are training reviews of the AI Challenger subset, whole or truncated. No speed
optimization was tuned on them. Run this on an idle machine.

Usage: python measure_scaling.py [general] [general-large] [training] [stream]
The results of the other workloads are kept.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil
from ruamel.yaml import YAML

from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.files import read_json, write_json
from aspectgraph.schema import POLARITIES
from aspectgraph.settings import Settings
from run_records import BENCHMARKS_DIRECTORY, RESULTS_DIRECTORY, plan_default_run
from timing_helpers import (
    ResourceUsage,
    describe_machine,
    disable_gpus,
    measure_anonymous_megabytes,
    measure_cli_command,
    measure_python_process,
)

# The smaller size, by workload and review length. general-large would take hours on more.
BASE_REVIEW_COUNTS = {
    "general": {"short": 1000, "long": 60},
    "general-large": {"short": 30, "long": 2},
    "training": {"short": 100},
}
STREAM_REVIEW_COUNTS = (10_000, 1_000_000)
STREAM_REVIEW_LENGTH = 6  # characters, before the row index; longer ones would only take longer
SCALE_FACTORS = (1, 10)
MAX_CHARACTERS_BY_LENGTH = {"short": 20, "long": None}
REVIEWS_PER_REQUEST = 100
CELL_BY_LABEL = (*POLARITIES, "")  # an absent aspect is an empty cell
RESULTS_PATH = RESULTS_DIRECTORY / "scaling.json"
STAGES_DIRECTORY = BENCHMARKS_DIRECTORY.parent / "stages"
STAGE_NAMES = (
    "download",
    "inherit",
    "prepare",
    "tag",
    "graph",
    "encode",
    "splice",
    "train",
    "evaluate",
    "search",
)
PYTHON_API_SCRIPT = """
import sys, aspectgraph
model_directory, texts_path = sys.argv[1:]
texts = open(texts_path, encoding="utf-8")
for _ in aspectgraph.Analyzer.load(model_directory).stream(texts):
    pass
"""

type UsageByOperation = dict[str, ResourceUsage]


def build_review_table(review_count: int, max_characters: int | None) -> pd.DataFrame:
    """Return a wide-format table that repeats the training reviews up to `review_count` rows.

    Each text ends with its row index, because prediction skips duplicate texts.
    """
    corpus = plan_default_run("aic").load_corpus()
    review_indices = np.resize(corpus.get_split_indices("train"), review_count)
    sample = corpus.select_reviews(review_indices)
    labels = pd.DataFrame(sample.build_labels(), columns=list(corpus.task.categories))
    table = labels.map(lambda label: CELL_BY_LABEL[label])
    truncated_texts = (" ".join(text.split())[:max_characters] for text in sample.texts)
    return table.assign(text=[f"{text}，{index}" for index, text in enumerate(truncated_texts)])


@contextmanager
def run_server(model_directory: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Start `aspectgraph serve` on a free port, and yield its URL and its process."""
    arguments = ["serve", "-m", str(model_directory), "--port", "0"]
    command = [sys.executable, "-m", "aspectgraph", *arguments]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        startup_line = next(line for line in process.stderr if "serving on" in line)
        yield startup_line.split()[-1], process
    finally:
        process.terminate()


def measure_http(model_directory: Path, texts: list[str]) -> ResourceUsage:
    """Return the time of the requests for `texts`, and the server's memory after the last one."""
    with (
        run_server(model_directory) as (url, process),
        httpx.Client(timeout=None, trust_env=False) as client,
    ):
        start_time = time.perf_counter()
        for batch in batched(texts, REVIEWS_PER_REQUEST):
            client.post(f"{url}/predict", json={"texts": batch}).raise_for_status()
        seconds = time.perf_counter() - start_time
        return ResourceUsage(seconds=round(seconds, 2), mb=measure_anonymous_megabytes(process))


def measure_prediction(
    model_directory: Path, table: pd.DataFrame, directory: Path, include_all_commands: bool
) -> UsageByOperation:
    """Measure prediction through the CLI, Python and HTTP, with temporary files in `directory`.

    `include_all_commands` adds the operations whose extra work does not depend on the model.
    """
    csv_path, text_path = directory / "reviews.csv", directory / "reviews.txt"
    predictions_path, report_path = directory / "predictions.csv", directory / "report.html"
    table[["text"]].to_csv(csv_path, index=False)
    text_path.write_text("\n".join(table["text"]), encoding="utf-8")

    def measure_command(name: str, input_path: Path, *options: object) -> ResourceUsage:
        return measure_cli_command(name, input_path, "-m", model_directory, *options)

    usage_by_operation = {
        "predict": measure_command("predict", csv_path, "-o", predictions_path),
        "Python": measure_python_process("-c", PYTHON_API_SCRIPT, model_directory, text_path),
        "HTTP": measure_http(model_directory, list(table["text"])),
    }
    if not include_all_commands:
        return usage_by_operation
    workbook_path = predictions_path.with_suffix(".xlsx")
    return usage_by_operation | {
        "predict to xlsx": measure_command("predict", csv_path, "-o", workbook_path),
        "evaluate": measure_command("evaluate", predictions_path),
        "report": measure_command("report", csv_path, "-o", report_path),
    }


def measure_training(table: pd.DataFrame, directory: Path) -> UsageByOperation:
    """Measure the DVC stages and the commands that write a model, in `directory`.

    They train one epoch on the encoder of `general`, so that the encoder does not dominate.
    """
    csv_path = directory / "reviews.csv"
    table.to_csv(csv_path, index=False)
    overrides = {
        "encoder.name": str(resolve_model_directory("general") / "encoder"),
        "train.epochs": 1,
    }
    stage_overrides = {"data.source": str(csv_path), "search.trials": 1, "search.epochs": 1}
    settings = Settings().apply_overrides(overrides | stage_overrides)
    YAML().dump(settings.model_dump(), directory / "params.yaml")
    usage_by_operation = {
        f"{name} stage": measure_python_process(
            STAGES_DIRECTORY / f"{name}.py", working_directory=directory
        )
        for name in STAGE_NAMES
    }

    model_directory = directory / "data/model"  # the output of the train stage
    options_by_command: dict[str, list[object]] = {
        "train": [f"-S{key}={value}" for key, value in overrides.items()],
        "distill": ["-m", model_directory, "-Strain.epochs=1"],
        "export": ["-m", model_directory],
    }
    for command, options in options_by_command.items():
        output_directory = directory / f"{command}-output"
        usage_by_operation[command] = measure_cli_command(
            command, csv_path, "-o", output_directory, *options
        )
    return usage_by_operation


def measure_workload(workload: str, table: pd.DataFrame) -> UsageByOperation:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if workload == "training":
            return measure_training(table, directory)
        model_directory = resolve_model_directory(workload)
        return measure_prediction(
            model_directory, table, directory, include_all_commands=workload == "general"
        )


def measure_stream(review_count: int) -> dict[str, Any]:
    """Measure `predict` with the default model, from CSV to CSV."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "reviews.csv"), Path(directory, "predictions.csv")
        texts = build_review_table(STREAM_REVIEW_COUNTS[0], STREAM_REVIEW_LENGTH)["text"]
        prefixes = np.resize([text.rpartition("，")[0] for text in texts], review_count)
        pd.DataFrame(
            {"text": [f"{prefix}，{index}" for index, prefix in enumerate(prefixes)]}
        ).to_csv(input_path, index=False)
        return {
            "reviews": review_count,
            **measure_cli_command("predict", input_path, "-o", output_path),
        }


def measure_all_sizes(workload: str) -> dict[str, list[dict[str, Any]]]:
    """Map each operation of `workload` to one measurement per review length and size."""
    measurements_by_operation: dict[str, list[dict[str, Any]]] = {}
    for review_length, base_review_count in BASE_REVIEW_COUNTS[workload].items():
        for scale_factor in SCALE_FACTORS:
            review_count = scale_factor * base_review_count
            table = build_review_table(review_count, MAX_CHARACTERS_BY_LENGTH[review_length])
            usage_by_operation = measure_workload(workload, table)
            print(workload, review_length, review_count, usage_by_operation, flush=True)
            for operation, usage in usage_by_operation.items():
                measurement = {"kind": review_length, "reviews": review_count, **usage}
                measurements_by_operation.setdefault(operation, []).append(measurement)
    return measurements_by_operation


def main() -> None:
    disable_gpus()
    results = read_json(RESULTS_PATH) if RESULTS_PATH.exists() else {}
    for workload in sys.argv[1:] or [*BASE_REVIEW_COUNTS, "stream"]:
        if workload == "stream":
            results[workload] = list(map(measure_stream, STREAM_REVIEW_COUNTS))
        else:
            results[workload] = measure_all_sizes(workload)
        write_json(RESULTS_PATH, results | {"machine": describe_machine()})


if __name__ == "__main__":
    main()
