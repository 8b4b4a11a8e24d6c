"""Measure what the report adds to prediction time, and how fast its page opens and filters.

The input is real shop reviews, drawn with replacement, with random buyers, dates, ratings and
products. Run this on an idle machine.

Usage: python measure_report_speed.py [REVIEW_COUNT]
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

from aspectgraph import Analyzer
from aspectgraph.files import write_json
from aspectgraph.inference.results import Result
from aspectgraph.report.render import write_page
from aspectgraph.report.summarization import summarize_reviews
from aspectgraph.report.workbook import write_workbook
from run_records import DATA_DIRECTORY, PARAMS, RESULTS_DIRECTORY
from timing_helpers import describe_machine, disable_gpus, measure_seconds, round_floats

DEFAULT_REVIEW_COUNT = 100_000
PRODUCT_COUNT = 50
SECONDS_PER_YEAR = 365 * 24 * 3600
SEED = 0
TARGETS = {"page_overhead_percent": 15, "open_seconds": 2, "slowest_filter_seconds": 0.3}
# Each action is timed in the page, until the frame after it has been drawn.
ACTION_SCRIPTS = {
    "expand an aspect": "document.querySelector('.toggle').click()",
    "filter by period": "setFilter('periods', '3')",
    "clear the filter": "setFilter('periods', '')",
    "search": "setFilter('search', '的')",
    "filter by rating": "setFilter('rating', '5.0')",
    "filter by product": "setFilter('product', '0')",
}
TIMING_SCRIPT = """async () => {
  const setFilter = (name, value) => {
    const control = document.querySelector(`#filters [name=${name}]`);
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const startTime = performance.now();
  ACTION;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - startTime) / 1000;
}"""


class TimedAnalyzer(Analyzer):
    """Records the wall time that `stream` takes, which is all of the model's work."""

    prediction_seconds = 0.0

    def stream(self, texts: Iterable[str | None], *args: Any, **kwargs: Any) -> Iterator[Result]:
        texts = list(texts)
        start_time = time.perf_counter()
        results = list(super().stream(texts, *args, **kwargs))
        self.prediction_seconds += time.perf_counter() - start_time
        return iter(results)


def build_export(review_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(SEED)
    texts = pd.read_csv(DATA_DIRECTORY / PARAMS["shop_reviews"])["review"].dropna()
    seconds = generator.integers(SECONDS_PER_YEAR, size=review_count)
    return pd.DataFrame(
        {
            "username": [f"buyer{index}" for index in range(review_count)],
            "review": generator.choice(texts.to_numpy(), review_count),
            "date": pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s"),
            "rating": generator.integers(1, 6, review_count),
            "product": generator.integers(PRODUCT_COUNT, size=review_count),
        }
    )


def measure_outputs(input_path: Path, page_path: Path) -> dict[str, Any]:
    """Measure both outputs. An overhead includes reading the input, aggregating and writing."""
    loaded_analyzer = Analyzer.load()
    analyzer = TimedAnalyzer(loaded_analyzer.metadata, loaded_analyzer.engine)
    start_time = time.perf_counter()
    summary = summarize_reviews(input_path, analyzer)
    aggregation_seconds = time.perf_counter() - start_time - analyzer.prediction_seconds
    results = {
        "reviews": len(summary.reviews),
        "opinions": len(summary.opinions),
        "prediction_seconds": analyzer.prediction_seconds,
        "aggregation_seconds": aggregation_seconds,
    }
    outputs = [
        ("page", write_page, page_path),
        ("workbook", write_workbook, page_path.with_suffix(".xlsx")),
    ]
    for name, write_output, path in outputs:
        seconds = measure_seconds(partial(write_output, summary, path, "zh"))
        overhead = (aggregation_seconds + seconds) / analyzer.prediction_seconds
        results |= {
            f"{name}_seconds": seconds,
            f"{name}_overhead_percent": 100 * overhead,
            f"{name}_megabytes": path.stat().st_size / 1e6,
        }
    return results


def time_action(page: Page, script: str) -> float:
    return page.evaluate(TIMING_SCRIPT.replace("ACTION", script))


def measure_browser(page_path: Path) -> dict[str, Any]:
    """The page counts as open when it is drawn and has parsed its data."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_time = time.perf_counter()
        page.goto(page_path.as_uri())
        time_action(page, "")
        open_seconds = time.perf_counter() - start_time
        seconds_by_action = {
            name: time_action(page, script) for name, script in ACTION_SCRIPTS.items()
        }
    return {
        "open_seconds": open_seconds,
        "slowest_filter_seconds": max(seconds_by_action.values()),
        "seconds_by_action": seconds_by_action,
    }


def main() -> None:
    disable_gpus()
    review_count = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_REVIEW_COUNT
    with tempfile.TemporaryDirectory() as directory:
        input_path, page_path = Path(directory, "reviews.csv"), Path(directory, "report.html")
        build_export(review_count).to_csv(input_path, index=False)
        results = measure_outputs(input_path, page_path) | measure_browser(page_path)
    for name, limit in TARGETS.items():
        print(f"{name}: {results[name]:.3g} (limit {limit})")
    write_json(
        RESULTS_DIRECTORY / "report_speed.json",
        {"machine": describe_machine(), **round_floats(results)},
    )


if __name__ == "__main__":
    main()
