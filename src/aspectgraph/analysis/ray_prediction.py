"""Predict a table on Ray workers, into a directory of Parquet files."""

import logging
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.analysis.output_table import build_output_table
from aspectgraph.analysis.table_prediction import RowResult, predict_rows, select_input_table
from aspectgraph.data.file_writers import write_table
from aspectgraph.data.tables import Row, Table
from aspectgraph.errors import UserError, require_extra
from aspectgraph.files import remove_abandoned_drafts, write_atomically

ROWS_PER_PARTITION = 1000  # the most work that is repeated when a worker dies


class PredictionJob(NamedTuple):
    """The input of every worker. The table's paths must be absolute and visible on all nodes."""

    analyzer: Analyzer
    table: Table
    aspects: Sequence[str] | None
    assume_mentioned: bool

    def predict_rows(self, rows: Sequence[Row]) -> Iterator[RowResult]:
        return predict_rows(
            self.analyzer,
            self.table,
            rows,
            len(rows),
            self.aspects,
            assume_mentioned=self.assume_mentioned,
        )


def predict_on_ray(job: PredictionJob, output_directory: Path, worker_count: int) -> int:
    """Write one Parquet file per partition, and return the number of reviews.

    A file is named by its partition's index, so a retry replaces it without duplicating rows.
    """
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise UserError(
            f"{output_directory} exists; with --workers, the output must be a new directory"
        )
    job = job._replace(table=select_input_table(job.analyzer, job.table, job.aspects))
    # One row is predicted here, so that a user error is reported once and not by every worker.
    list(job.predict_rows([next(job.table.iter_rows())]))
    row_count = job.table.count_rows()

    with _connect_to_ray() as ray, write_atomically(output_directory.resolve()) as temporary_path:
        temporary_path.mkdir()
        node_resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        partitions = ray.data.from_items([0]).flat_map(
            lambda _: _read_partitions(job.table), num_cpus=0
        )
        completed_partitions = partitions.map(
            _Worker,
            fn_constructor_args=(job, temporary_path),
            compute=ray.data.ActorPoolStrategy(size=worker_count, max_tasks_in_flight_per_actor=1),
            **allocate_worker_resources(node_resources, worker_count),
        )
        with tqdm(desc="predict", total=row_count, unit="review") as progress:
            for batch in completed_partitions.iter_batches(batch_size=None, prefetch_batches=0):
                progress.update(int(batch["row_count"].sum()))
        remove_abandoned_drafts(temporary_path)  # of killed workers
    return row_count


def allocate_worker_resources(
    node_resources: list[dict[str, float]], worker_count: int
) -> dict[str, Any]:
    """Give each worker a GPU if there are enough, and the most cores at which all workers fit."""
    node_sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in node_resources]
    core_counts = range(max(cores for cores, _ in node_sizes), 0, -1)
    for worker_cores in core_counts:
        if sum(min(cores // worker_cores, gpus) for cores, gpus in node_sizes) >= worker_count:
            return {"num_cpus": worker_cores, "num_gpus": 1}
    for worker_cores in core_counts:
        if sum(cores // worker_cores for cores, _ in node_sizes) >= worker_count:
            return {
                "num_cpus": worker_cores,
                "runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}},
            }
    total_cores = sum(cores for cores, _ in node_sizes)
    raise UserError(f"Ray has {total_cores} cores, too few for {worker_count} workers")


@contextmanager
def _connect_to_ray() -> Iterator[Any]:
    """Connect to RAY_ADDRESS, or start a local cluster that other machines cannot reach."""
    address = os.environ.get("RAY_ADDRESS", "local")
    if address == "local":  # despite its name, this binds Ray to the loopback address on any system
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    with require_extra("ray", "--workers"):
        import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    with ray.init(
        address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False
    ):
        context = ray.data.DataContext.get_current()
        context.target_max_block_size = 1  # bytes, so that every partition is scheduled alone
        context.enable_progress_bars = False
        yield ray


def _read_partitions(table: Table) -> Iterator[dict[str, Any]]:
    for index, rows in enumerate(batched(table.iter_rows(), ROWS_PER_PARTITION)):
        yield {"index": index, "rows": pickle.dumps(rows)}


class _Worker:
    def __init__(self, job: PredictionJob, output_directory: Path) -> None:
        self._job = job
        self._output_directory = output_directory

    def __call__(self, partition: dict[str, Any]) -> dict[str, int]:
        job, rows = self._job, pickle.loads(partition["rows"])
        schema, output_rows = build_output_table(
            job.table, job.predict_rows(rows), job.analyzer.metadata.task
        )
        path = self._output_directory / f"part-{partition['index']:07}.parquet"
        write_table(path, schema, output_rows, {})
        return {"row_count": len(rows)}
