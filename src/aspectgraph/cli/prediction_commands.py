"""The commands that apply a model to unlabelled reviews: predict and serve."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aspectgraph.cli.options import (
    PATH_TYPE,
    build_output_option,
    engine_option,
    model_option,
    parse_name_list,
    table_options,
    taxonomy_option,
)
from aspectgraph.errors import UserError, require_extra

if TYPE_CHECKING:
    from aspectgraph.inference.requests import Term


def _parse_terms(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> list[Term]:
    """Convert START:END into a span, and keep any other value as a string."""
    terms: list[Term] = []
    for value in values:
        match = re.fullmatch(r"(\d+):(\d+)", value)
        terms.append((int(match[1]), int(match[2])) if match else value)
    return terms


@click.command()
@click.argument("files", type=PATH_TYPE, nargs=-1)
@model_option
@taxonomy_option
@click.option("--text", "texts", multiple=True, help="A review, instead of FILES; may be repeated.")
@build_output_option(
    "A .csv, .xlsx, .jsonl or .parquet table, or .json for Label Studio.", required=False
)
@click.option(
    "--aspects", callback=parse_name_list, metavar="A,B", help="Report only these aspects."
)
@click.option(
    "--assume-mentioned",
    is_flag=True,
    help="Give each of --aspects a polarity, even in a review that does not mention it.",
)
@click.option(
    "--term",
    "terms",
    multiple=True,
    callback=_parse_terms,
    help="A term of --text, as a string or START:END; may be repeated.",
)
@click.option(
    "--sample", "sample_size", type=click.IntRange(1), metavar="N", help="Only N reviews, to label."
)
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(1),
    metavar="N",
    help="Run on N Ray workers; the output is then a directory of Parquet files.",
)
@engine_option
@table_options
def predict(
    files: tuple[Path, ...],
    model: str | None,
    taxonomy: Path | None,
    texts: tuple[str, ...],
    output_path: Path | None,
    aspects: list[str] | None,
    assume_mentioned: bool,
    terms: list[Term],
    sample_size: int | None,
    worker_count: int | None,
    engine_name: str,
    **reading_options: Any,
) -> None:
    """Find the opinions in the reviews of FILES, or in --text.

    A file is CSV, TSV, a workbook, JSON, Parquet or a directory of Parquet, or text with one review
    per line. A term model extracts terms, unless they are given by --aspects, --term or the file:
    SemEval XML, $T$ lines, or a table with a column term or the columns start and end.
    """
    from aspectgraph.analysis.analyzer import Analyzer
    from aspectgraph.analysis.prediction_writer import OUTPUT_SUFFIXES, write_predictions
    from aspectgraph.analysis.table_prediction import predict_table
    from aspectgraph.data.file_writers import validate_output_path
    from aspectgraph.data.table_loader import open_tables
    from aspectgraph.data.tables import Table

    if bool(files) == bool(texts):
        raise UserError("give either a FILE of reviews or --text")
    if files and terms:
        raise UserError("--term requires --text; to search every review for a term, use --aspects")
    if worker_count:
        if sample_size or not (files and output_path):
            raise UserError(
                "--workers requires a file and a directory for -o, and excludes --sample"
            )
        files = tuple(path.resolve() for path in files)  # a worker has its own working directory
    elif output_path:
        validate_output_path(output_path, OUTPUT_SUFFIXES, files)
    elif files:
        raise UserError("a file requires an output path, such as -o out.xlsx")

    table = open_tables(files, **reading_options) if files else Table.from_texts(texts)
    analyzer = Analyzer.load(model, engine_name, taxonomy)
    if worker_count and output_path:
        from aspectgraph.analysis.ray_prediction import PredictionJob, predict_on_ray

        job = PredictionJob(
            analyzer=analyzer, table=table, aspects=aspects, assume_mentioned=assume_mentioned
        )
        _print_written_count(predict_on_ray(job, output_path, worker_count), output_path)
        return
    prediction = predict_table(analyzer, table, aspects, terms, sample_size, assume_mentioned)
    if output_path:
        write_predictions(output_path, prediction, analyzer)
        _print_written_count(prediction.row_count, output_path)
    else:
        from aspectgraph.cli.console_table import print_results

        print_results(prediction.row_results, show_pairs=analyzer.metadata.task.extracts_opinions)


@click.command()
@model_option
@taxonomy_option
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="The server has no authentication."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@engine_option
def serve(model: str | None, taxonomy: Path | None, host: str, port: int, engine_name: str) -> None:
    """Serve predictions over HTTP, with a demo page at / and API docs at /docs."""
    from aspectgraph.analysis.analyzer import Analyzer

    with require_extra("serve", "the serve command"):
        from aspectgraph.server.app import run_server

    run_server(Analyzer.load(model, engine_name, taxonomy), host, port)


def _print_written_count(review_count: int, output_path: Path) -> None:
    click.echo(f"wrote the predictions for {review_count:,} reviews to {output_path}", err=True)
