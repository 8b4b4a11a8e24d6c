"""Render the pages of measured figures in docs/ from their templates and the committed JSON."""

from pathlib import Path
from statistics import fmean
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from ruamel.yaml import YAML

from aspectgraph.files import read_json
from run_records import BENCHMARKS_DIRECTORY, PARAMS, RESULTS_DIRECTORY

DOCS_DIRECTORY = BENCHMARKS_DIRECTORY.parent / "docs"
PAGE_PATHS = [DOCS_DIRECTORY / f"{name}.md" for name in ("results", "performance", "ready-models")]
READY_METRICS_DIRECTORY = BENCHMARKS_DIRECTORY.parent / "ready/metrics"

type MetricSummary = dict[str, Any]  # one metric of one row in results/tables.json
type CurveRecord = dict[str, Any]  # one run in results/learning_curves.json


def format_score(summary: MetricSummary | None) -> str:
    """Format the mean and, for several seeds, the standard deviation."""
    if not summary:
        return "–"
    if summary["sd"] is None:
        return f"{summary['mean']:.1f}"
    return f"{summary['mean']:.1f} ± {summary['sd']:.1f}"


def format_interval(summary: MetricSummary) -> str:
    low, high = summary["interval"]
    return f"{low:.1f} to {high:.1f}"


def format_difference(summary: MetricSummary) -> str:
    """Format the interval of the difference from the reference row, in bold if it excludes zero."""
    if "gap" not in summary:
        return ""
    low, high = summary["gap"]
    text = f"{low:+.1f} to {high:+.1f}".replace("-", "−")
    return f"**{text}**" if low > 0 or high < 0 else text


def format_count(count: int) -> str:
    return f"{count:,}"


def select_draws(
    records: list[CurveRecord], initial_model: str | None, selection: str, review_count: int
) -> list[CurveRecord]:
    """Return the records of one point of a learning curve, or [] if a draw is missing."""
    point = {"initial_model": initial_model, "selection": selection, "reviews": review_count}
    draws = [record for record in records if point.items() <= record.items()]
    return draws if len(draws) == PARAMS["learning_curves"]["draws"] else []


def format_mean(records: list[CurveRecord], key: str) -> str:
    return f"{fmean(record[key] for record in records):.1f}"


def format_curve_point(records: list[CurveRecord]) -> str:
    if not records:
        return "–"
    return f"{format_mean(records, 'tuple_f1')} / {format_mean(records, 'detection_f1')}"


def read_result(name: str) -> Any:
    return read_json(RESULTS_DIRECTORY / f"{name}.json")


def render_page(page_path: Path) -> str:
    """Return the Markdown for `page_path`, from the template with the same name."""
    environment = Environment(
        loader=FileSystemLoader(BENCHMARKS_DIRECTORY),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "format_score": format_score,
        "format_interval": format_interval,
        "format_difference": format_difference,
        "format_count": format_count,
        "format_mean": format_mean,
        "format_curve_point": format_curve_point,
    }
    return environment.get_template(f"{page_path.name}.jinja").render(
        tables=read_result("tables"),
        planned_tables=PARAMS["tables"],
        published=YAML(typ="safe").load(BENCHMARKS_DIRECTORY / "published.yaml"),
        planned_review_counts=sorted(
            {count for *_, counts in PARAMS["learning_curves"]["runs"] for count in counts}
        ),
        read_result=read_result,
        select_draws=select_draws,
        ready={path.stem: read_json(path) for path in READY_METRICS_DIRECTORY.glob("*.json")},
    )


def main() -> None:
    for page_path in PAGE_PATHS:
        page_path.write_text(render_page(page_path), encoding="utf-8")


if __name__ == "__main__":
    main()
