"""Aggregate the run records into results/tables.json: means, deviations and bootstrap intervals."""

from statistics import mean, stdev
from typing import Any

import numpy as np

from aspectgraph.evaluation.bootstrap import (
    bootstrap_match_scores,
    bootstrap_scores,
    compute_interval,
)
from aspectgraph.files import write_json
from run_records import (
    PARAMS,
    RESULTS_DIRECTORY,
    Run,
    RunRecord,
    decode_match_counts,
    decode_predictions,
    find_complete_records,
    plan_table,
)

type ResampledScores = dict[str, np.ndarray]  # one score per bootstrap resample, by metric name


def summarise_table(table_name: str) -> dict[str, Any]:
    """Return the summary of each row whose runs all have a record.

    A metric's `gap` is the interval of the paired difference between its row and the first row.
    """
    summary_by_row = {}
    reference_scores: ResampledScores = {}
    for row_index, (row_name, runs) in enumerate(plan_table(table_name).items()):
        records = find_complete_records(runs)
        if not records:
            continue
        summary = {
            "seeds": len(records),
            "commits": sorted({record["commit"] for record in records}),
            "devices": sorted({record["device"] for record in records}),
            "dev_score": summarise_seeds([record["dev_score"] for record in records]),
        }
        if runs[0].settings.evaluate.test:
            resampled_scores = bootstrap_row(runs[0], records, row_index)
            summary |= summarise_test_metrics(
                metric_names=PARAMS["tables"][table_name]["measures"],
                records=records,
                resampled_scores=resampled_scores,
                reference_scores=reference_scores,
            )
            if row_index == 0:
                reference_scores = resampled_scores
        summary_by_row[row_name] = summary
    return summary_by_row


def bootstrap_row(run: Run, records: list[RunRecord], row_index: int) -> ResampledScores:
    """Resample the test reviews of `run` and the seeds in `records`."""
    corpus = run.load_corpus()
    gold_labels = corpus.build_labels()[corpus.get_split_indices("test")]
    resampled_scores = bootstrap_scores(
        gold_labels=gold_labels,
        predictions_by_seed=[decode_predictions(record, gold_labels.shape) for record in records],
        focus_columns=records[0]["focus"],
        model_index=row_index,
    )
    if "matches" in records[0]:
        counts_by_seed = [decode_match_counts(record) for record in records]
        resampled_scores |= bootstrap_match_scores(counts_by_seed, model_index=row_index)
    return resampled_scores


def summarise_test_metrics(
    metric_names: list[str],
    records: list[RunRecord],
    resampled_scores: ResampledScores,
    reference_scores: ResampledScores,
) -> dict[str, Any]:
    """Summarise each metric that `records` define. Without `reference_scores` it has no `gap`."""
    summary_by_metric = {}
    for name in metric_names:
        scores = [get_test_score(record, name) for record in records]
        if scores[0] is None:
            continue
        summary = summarise_seeds(scores) | {"interval": compute_interval(resampled_scores[name])}
        if reference_scores:
            summary["gap"] = compute_interval(resampled_scores[name] - reference_scores[name])
        summary_by_metric[name] = summary
    return summary_by_metric


def summarise_seeds(scores: list[float]) -> dict[str, Any]:
    """Return the mean and the sample standard deviation, which is None for a single seed."""
    return {
        "mean": round(mean(scores), 2),
        "sd": round(stdev(scores), 2) if len(scores) > 1 else None,
    }


def get_test_score(record: RunRecord, metric_name: str) -> Any:
    """Look up a dotted `metric_name`, such as `polarity.accuracy`. An undefined score is None."""
    value = record["test"]
    for key in metric_name.split("."):
        value = value[key]
    return value


def main() -> None:
    tables = {table_name: summarise_table(table_name) for table_name in PARAMS["tables"]}
    write_json(RESULTS_DIRECTORY / "tables.json", tables)


if __name__ == "__main__":
    main()
