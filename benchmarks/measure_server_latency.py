"""Measure how a large HTTP request delays short ones, and the CPU time that it uses once abandoned.

Run this on an idle machine.

Usage: python measure_server_latency.py [general] [general-large]
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from statistics import median
from typing import Any

import httpx
import psutil

from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.export.api import load_sample_texts
from aspectgraph.files import write_json
from aspectgraph.inference.results import MAX_CHARACTERS
from measure_scaling import run_server
from run_records import RESULTS_DIRECTORY
from timing_helpers import describe_machine, disable_gpus, measure_seconds, round_floats

SHORT_REVIEW = "果子很甜，就是快递太慢"
REQUEST_INTERVAL_SECONDS = 0.05
MEASUREMENT_SECONDS = 5
ABANDONED_SECONDS = 3
LARGE_REQUEST_CHARACTERS = 300_000  # in UTF-8, just under the limit of 1 MB


def build_large_texts(review_length: int) -> list[str]:
    """Return reviews of `review_length` characters that fill one request."""
    characters = cycle("".join(load_sample_texts()))
    review_count = LARGE_REQUEST_CHARACTERS // review_length
    return ["".join(islice(characters, review_length)) for _ in range(review_count)]


@contextmanager
def hold_request(url: httpx.URL, texts: list[str]) -> Iterator[None]:
    """Send a request, and disconnect at the end of the block without reading the response."""
    body = json.dumps({"texts": texts}, ensure_ascii=False).encode()
    with closing(HTTPConnection(url.host, url.port)) as connection:
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        yield


def measure_latency(client: httpx.Client) -> dict[str, float]:
    def post_short_request() -> None:
        client.post("/predict", json={"texts": [SHORT_REVIEW]}).raise_for_status()

    durations = []
    end_time = time.perf_counter() + MEASUREMENT_SECONDS
    while time.perf_counter() < end_time:
        time.sleep(REQUEST_INTERVAL_SECONDS)
        durations.append(measure_seconds(post_short_request))
    return {"median_ms": 1000 * median(durations), "max_ms": 1000 * max(durations)}


def get_cpu_seconds(process: psutil.Process) -> float:
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system


def measure_under_load(
    client: httpx.Client, server: psutil.Process, large_texts: list[str]
) -> dict[str, float]:
    """Measure short requests beside two large ones, then the server after those disconnect."""
    initial_cpu_seconds = get_cpu_seconds(server)
    with hold_request(client.base_url, large_texts), hold_request(client.base_url, large_texts):
        latency = measure_latency(client)
    disconnect_cpu_seconds = get_cpu_seconds(server)
    time.sleep(ABANDONED_SECONDS)
    return latency | {
        "cpu_seconds_while_connected": disconnect_cpu_seconds - initial_cpu_seconds,
        "cpu_seconds_after_disconnect": get_cpu_seconds(server) - disconnect_cpu_seconds,
    }


def measure_model(name: str) -> dict[str, Any]:
    with (
        run_server(resolve_model_directory(name)) as (url, server),
        httpx.Client(base_url=url, timeout=None, trust_env=False) as client,
    ):
        client.post("/predict", json={"texts": [SHORT_REVIEW]})  # warms up the server
        return {
            "idle": measure_latency(client),
            "many_reviews": measure_under_load(client, server, build_large_texts(300)),
            "long_reviews": measure_under_load(client, server, build_large_texts(MAX_CHARACTERS)),
        }


def main() -> None:
    disable_gpus()
    names = sys.argv[1:] or ["general", "general-large"]
    results = round_floats({name: measure_model(name) for name in names})
    print(json.dumps(results, indent=2))
    write_json(RESULTS_DIRECTORY / "server_latency.json", {"machine": describe_machine()} | results)


if __name__ == "__main__":
    main()
