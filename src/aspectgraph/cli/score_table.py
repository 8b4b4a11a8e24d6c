"""Print the result of `train` or `evaluate` as tables on stderr, which leaves stdout to JSON."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from aspectgraph.evaluation.metrics import Metrics
from aspectgraph.evaluation.summary import MIN_BOOTSTRAP_REVIEWS

_MAIN_METRICS = (
    ("detection", "f1"),
    ("polarity", "accuracy"),
    ("polarity", "macro_f1"),
    ("extraction", "term_f1"),
    ("extraction", "tuple_f1"),
)
_ASPECT_METRICS = ("detection_f1", "accuracy", "macro_f1")


def print_scores(summary: Metrics) -> None:
    """Print the main metrics with their intervals, and the scores of each aspect."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    console.print(f"scored reviews: {summary['reviews']:,}")
    if not summary["intervals"]:
        console.print(
            f"these scores are unreliable; an interval requires {MIN_BOOTSTRAP_REVIEWS} reviews"
        )

    metric_table = _create_table("metric", "score", "95% interval")
    for group, key in _MAIN_METRICS:
        if (score := summary[group][key]) is not None:
            interval = summary["intervals"].get(f"{group}.{key}", [None])
            metric_table.add_row(
                f"{group}.{key}", _format_score(score), " to ".join(map(_format_score, interval))
            )
    console.print(metric_table)

    aspect_table = _create_table("aspect", "mentions", *_ASPECT_METRICS)
    for aspect, scores in sorted(summary["aspects"].items(), key=lambda item: -item[1]["mentions"]):
        cells = (_format_score(scores[name]) for name in _ASPECT_METRICS)
        aspect_table.add_row(aspect, f"{scores['mentions']:,}", *cells)
    if aspect_table.rows:
        console.print(aspect_table)


def _create_table(name_header: str, *number_headers: str) -> Table:
    number_columns = (Column(header, justify="right") for header in number_headers)
    return Table(Column(name_header, overflow="fold"), *number_columns, box=box.SIMPLE_HEAD)


def _format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:.1f}"
