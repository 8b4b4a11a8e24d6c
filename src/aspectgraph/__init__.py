"""Aspect-level sentiment in Chinese reviews, with the words that say so."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from aspectgraph.errors import UserError

if TYPE_CHECKING:
    from aspectgraph.analysis.analyzer import Analyzer
    from aspectgraph.api import evaluate_model, train_model
    from aspectgraph.report.summarization import summarize_reviews

__all__ = ["Analyzer", "UserError", "evaluate_model", "summarize_reviews", "train_model"]

# Imported lazily, so that `--help` does not wait for NumPy, PyArrow and ONNX Runtime.
_MODULE_BY_NAME = {
    "Analyzer": "analysis.analyzer",
    "evaluate_model": "api",
    "summarize_reviews": "report.summarization",
    "train_model": "api",
}
_SPIN_LIMIT_BY_VARIABLE = {
    "GOMP_SPINCOUNT": "1000",  # GNU OpenMP, in iterations; its default is 300,000
    "KMP_BLOCKTIME": "0",  # LLVM and Intel OpenMP, in milliseconds; their default is 200
}

# The libraries read these variables once, when they are imported.
# ONNX Runtime would write a device id and an event database to the user's cache.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# If another program uses a core, a spinning OpenMP thread holds the core that its team waits for.
if os.environ.keys().isdisjoint(["OMP_WAIT_POLICY", *_SPIN_LIMIT_BY_VARIABLE]):
    os.environ.update(_SPIN_LIMIT_BY_VARIABLE)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
