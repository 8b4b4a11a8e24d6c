"""Helpers for the scripts that measure time and memory. They require Linux."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NotRequired, TypedDict

import psutil
import torch

from run_records import get_current_commit

_REPORTED_CPU_FLAGS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8")
_MEMORY_POLL_SECONDS = 0.02


class ResourceUsage(TypedDict):
    seconds: float  # wall time
    mb: NotRequired[int]  # anonymous RSS in megabytes


def disable_gpus() -> None:
    """Make PyTorch use the CPU, also in child processes. Call it before loading any model."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def describe_machine() -> dict[str, Any]:
    cpu_info = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        cpu_info[key.strip()] = value.strip()
    cpu_flags = cpu_info.get("flags", "").split()
    return {
        "commit": get_current_commit(),
        "processor": cpu_info.get("model name", platform.machine()),
        "python": platform.python_version(),
        "torch": torch.__version__.partition("+")[0],
        "cores": torch.get_num_threads(),
        "instructions": [flag for flag in _REPORTED_CPU_FLAGS if flag in cpu_flags],
    }


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall time of `repeat_count` calls to `function`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def measure_anonymous_megabytes(process: psutil.Process) -> int:
    """Return the anonymous RSS of `process`, which excludes memory-mapped files."""
    memory = process.memory_info()
    return round((memory.rss - memory.shared) / 1e6)


def measure_python_process(
    *arguments: object, working_directory: Path | None = None
) -> ResourceUsage:
    """Run Python with `arguments`, and return its wall time and its peak anonymous RSS."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"TQDM_DISABLE": "1"}
    peak_megabytes = 0
    start_time = time.perf_counter()
    process = psutil.Popen(
        command, cwd=working_directory, env=environment, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak_megabytes = max(peak_megabytes, measure_anonymous_megabytes(process))
        time.sleep(_MEMORY_POLL_SECONDS)
    if process.returncode:
        raise SystemExit(f"exit status {process.returncode} from: {' '.join(command)}")
    return ResourceUsage(seconds=round(time.perf_counter() - start_time, 2), mb=peak_megabytes)


def measure_cli_command(*arguments: object) -> ResourceUsage:
    """Measure `aspectgraph` with `arguments`, in a new process."""
    return measure_python_process("-m", "aspectgraph", *arguments)


def round_floats(value: Any) -> Any:
    """Round a float, or every float in nested dictionaries, to four significant digits."""
    if isinstance(value, dict):
        return {key: round_floats(item) for key, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
