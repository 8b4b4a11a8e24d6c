"""Prediction, training and search in several local processes, compared with a single process."""

import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch
from pandas.testing import assert_frame_equal
from safetensors.torch import load_file
from torch.testing import assert_close

from aspectgraph.analysis.ray_prediction import ROWS_PER_PARTITION, allocate_worker_resources
from aspectgraph.errors import UserError
from aspectgraph.models.encoder import Encoder, get_best_device
from aspectgraph.settings import SearchSettings
from aspectgraph.training.distributed import DistributedContext

BASE_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
PROCESS_TIMEOUT_SECONDS = 400
POLL_INTERVAL_SECONDS = 0.05
# Logs a line that starts with "trial" for each trial it runs, then prints all trials as JSON.
SEARCH_WORKER_CODE = """
import json, logging, pickle, sys
from pathlib import Path
from aspectgraph.training.search import run_search
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
directory = Path(sys.argv[1])
dataset, encoder, settings = pickle.loads((directory / "inputs.pickle").read_bytes())
print(json.dumps(run_search(dataset, encoder, settings, directory / "studies")))
"""


def start_python(*arguments, **extra_environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=BASE_ENVIRONMENT | extra_environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def wait_for_stdout(process):
    stdout, _ = process.communicate(timeout=PROCESS_TIMEOUT_SECONDS)
    assert process.returncode == 0
    return stdout


def write_parquet_directory(directory, texts):
    """Write `texts` alternately to two Hive partitions whose columns differ in order."""
    frame_by_partition = {
        "shop=甲": pd.DataFrame({"text": texts[0::2], "stars": 5}),
        "shop=%E4%B9%99": pd.DataFrame({"stars": 5, "text": texts[1::2]}),  # 乙, URL-encoded
    }
    for partition, frame in frame_by_partition.items():
        (directory / partition).mkdir(parents=True)
        frame.to_parquet(directory / partition / "part.parquet")
    (directory / "_SUCCESS").touch()


def count_written_partitions(output_name):
    """Count the files that a running `predict --workers` has written to its temporary directory."""
    return len(list(Path().glob(f".draft-*/{output_name}/*.parquet")))


def get_listening_addresses(processes):
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }


@pytest.fixture
def input_directory(tmp_path):
    """The Parquet directory `in`, one of whose partitions is a symlink."""
    directory = tmp_path / "in"
    write_parquet_directory(directory, ["很甜", "太酸", "太慢"])
    link_target = (directory / "shop=甲").rename(tmp_path / "link_target")
    (directory / "shop=甲").symlink_to(link_target)
    return directory


@pytest.mark.usefixtures("input_directory")
def test_predict_reads_parquet_directory_as_one_table(run_cli):
    run_cli("predict in -m MODEL -o out.parquet --aspects 口感")

    table = pd.read_parquet("out.parquet")
    assert table[["id", "text", "stars", "shop"]].values.tolist() == [
        ["0", "太酸", "5", "乙"],
        ["1", "很甜", "5", "甲"],
        ["2", "太慢", "5", "甲"],
    ]


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [("z.parquet", "z.parquet has other columns"), ("z.csv", "z.csv would be missed")],
)
def test_predict_rejects_incompatible_file_in_parquet_directory(
    run_cli, input_directory, file_name, expected_message
):
    pd.DataFrame({"text": ["甜"], "day": 1}).to_parquet(input_directory / file_name)

    assert expected_message in run_cli("predict in -m MODEL -o out.csv", expect_error=True)


@pytest.mark.usefixtures("input_directory")
@pytest.mark.parametrize(
    ("options", "expected_message"), [("-o in", "exists"), ("-o out --aspects x", "no aspect")]
)
def test_predict_with_workers_rejects_invalid_options(run_cli, options, expected_message):
    error = run_cli(f"predict in -m MODEL --workers 2 {options}", expect_error=True)

    assert expected_message in error


@pytest.mark.parametrize(
    ("cores_by_node", "worker_count", "expected_cores"),
    [([2], 2, 1), ([8] * 4, 2, 8), ([8, 8], 3, 4), ([0, 16], 3, 5)],
)
def test_allocate_worker_resources_fits_each_worker_on_one_node(
    cores_by_node, worker_count, expected_cores
):
    nodes = [{"CPU": core_count} for core_count in cores_by_node]

    assert allocate_worker_resources(nodes, worker_count)["num_cpus"] == expected_cores


def test_allocate_worker_resources_assigns_one_gpu_per_worker():
    nodes = [{"CPU": 8, "GPU": 2}, {"CPU": 64}]

    assert allocate_worker_resources(nodes, worker_count=2) == {"num_cpus": 4, "num_gpus": 1}


def test_allocate_worker_resources_hides_gpus_if_there_are_too_few():
    resources = allocate_worker_resources([{"CPU": 8, "GPU": 1}], worker_count=2)

    assert resources["runtime_env"]["env_vars"] == {"CUDA_VISIBLE_DEVICES": ""}


def test_allocate_worker_resources_rejects_more_workers_than_cores():
    with pytest.raises(UserError, match="2 cores, too few for 3"):
        allocate_worker_resources([{"CPU": 2}], worker_count=3)


def test_distributed_process_loads_encoder_on_device_of_accelerate(monkeypatch, settings):
    accelerator = SimpleNamespace(device=torch.device("cpu"), process_index=1)
    monkeypatch.setitem(
        sys.modules, "accelerate", SimpleNamespace(Accelerator=lambda cpu: accelerator)
    )
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr("aspectgraph.models.encoder._assigned_device", None)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert get_best_device().type == "mps"

    DistributedContext()

    assert Encoder(settings.encoder).device == accelerator.device


@pytest.mark.slow
def test_ray_prediction_writes_each_row_once_when_worker_is_killed(
    run_cli, model_directory, citrus
):
    texts = [f"{text[:6]}{suffix}" for suffix in range(12) for text in citrus.texts[:750]]
    partition_count = len(texts) // ROWS_PER_PARTITION
    write_parquet_directory(Path("in"), texts)
    run_cli("predict in -m MODEL -o expected.parquet --aspects 口感,物流")

    options = ["-m", model_directory, "-o", "out", "--aspects", "口感,物流", "--workers", 2]
    driver = start_python("-m", "aspectgraph", "predict", "in", *options)
    while count_written_partitions("out") < 2:
        assert driver.poll() is None
        time.sleep(POLL_INTERVAL_SECONDS)
    descendants = psutil.Process(driver.pid).children(recursive=True)
    listening_addresses = get_listening_addresses(descendants)
    workers = [process for process in descendants if "_Worker" in " ".join(process.cmdline())]
    workers[0].kill()
    assert len(workers) == 2
    assert count_written_partitions("out") < partition_count - 1  # both workers had work left
    wait_for_stdout(driver)

    assert listening_addresses <= {"127.0.0.1", "::1"}
    assert len(list(Path("out").iterdir())) == partition_count
    assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("expected.parquet"), atol=1e-3)


@pytest.mark.slow
def test_training_in_two_processes_matches_single_process(tmp_path, tiny_encoder):
    overrides = {
        "data.max_reviews": 121,
        "encoder.name": tiny_encoder,
        "encoder.precision": "float32",
        "model.dropout": 0,  # each process would draw its own masks
        "model.width": 16,
        "train.epochs": 2,
    }
    options = [f"-S{key}={value}" for key, value in overrides.items()]
    train_command = ["aspectgraph", "train", "citrus", *options]
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    single_directory, parallel_directory = tmp_path / "single", tmp_path / "parallel"

    single_output = wait_for_stdout(start_python("-m", *train_command, "-o", single_directory))
    parallel_output = wait_for_stdout(
        start_python("-m", *launcher, "-m", "--", *train_command, "-o", parallel_directory)
    )

    assert json.loads(parallel_output) == json.loads(single_output)
    single_weights = load_file(single_directory / "head.safetensors")
    parallel_weights = load_file(parallel_directory / "head.safetensors")
    assert_close(parallel_weights, single_weights, atol=1e-3, rtol=0)
    assert set(tmp_path.iterdir()) == {single_directory, parallel_directory}


@pytest.mark.slow
def test_search_in_two_workers_matches_single_worker(
    small_corpus, build_dataset, settings, tmp_path
):
    depths = [2, 1, 3, 0, 4, 5]
    search_settings = SearchSettings(epochs=2, space={"gcn": {"layers": depths}})
    dataset, encoder = build_dataset(small_corpus, settings)
    inputs = (dataset, encoder.cpu(), search_settings)
    (tmp_path / "inputs.pickle").write_bytes(pickle.dumps(inputs))
    storage_url = f"sqlite:///{tmp_path}/shared.db"

    workers = [
        start_python("-c", SEARCH_WORKER_CODE, tmp_path, OPTUNA_STORAGE=storage_url)
        for _ in range(2)
    ]
    lines_by_worker = [wait_for_stdout(worker).splitlines() for worker in workers]
    single_output = wait_for_stdout(start_python("-c", SEARCH_WORKER_CODE, tmp_path))

    expected_trials_json = single_output.splitlines()[-1]
    assert [lines[-1] for lines in lines_by_worker] == [expected_trials_json] * 2
    trial_counts = [sum(line.startswith("trial") for line in lines) for lines in lines_by_worker]
    assert min(trial_counts) > 0
    assert sum(trial_counts) == len(depths)
