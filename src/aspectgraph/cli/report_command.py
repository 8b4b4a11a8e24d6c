"""The report command."""

from pathlib import Path
from typing import Any

import click

from aspectgraph.cli.options import (
    PATH_TYPE,
    build_output_option,
    engine_option,
    model_option,
    table_options,
    taxonomy_option,
)
from aspectgraph.report import LANGUAGES, PERIOD_UNITS


@click.command()
@click.argument("files", type=PATH_TYPE, nargs=-1, required=True)
@model_option
@taxonomy_option
@build_output_option("An .html page or an .xlsx workbook.")
@click.option("--date", "date_column", metavar="COLUMN", help="The reviews' dates.")
@click.option("--rating", "rating_column", metavar="COLUMN", help="The reviews' ratings.")
@click.option("--by", "product_column", metavar="COLUMN", help="The products or shops to compare.")
@click.option("--since", metavar="DATE", help="The first day to count, such as 2026-01-01.")
@click.option("--until", metavar="DATE", help="The last day to count; 2026-06 includes all June.")
@click.option(
    "--period",
    type=click.Choice(PERIOD_UNITS),
    help="The unit of trends and changes. By default, it suits the dates.",
)
@click.option("--language", type=click.Choice(LANGUAGES), default="zh", show_default=True)
@engine_option
@table_options
def report(
    files: tuple[Path, ...], output_path: Path, language: str, engine_name: str, **options: Any
) -> None:
    """Report what the reviews in FILES complain about, what got worse, and how products compare.

    The date, rating and product columns are detected, unless an option names them. If FILES are
    the output of `predict`, their opinions are used and no model runs.
    """
    from aspectgraph.data.file_writers import validate_output_path
    from aspectgraph.report.render import write_page
    from aspectgraph.report.summarization import summarize_reviews
    from aspectgraph.report.workbook import write_workbook

    writer_by_suffix = {".html": write_page, ".htm": write_page, ".xlsx": write_workbook}
    validate_output_path(output_path, writer_by_suffix, files)
    summary = summarize_reviews(files, engine=engine_name, **options)
    writer_by_suffix[output_path.suffix.lower()](summary, output_path, language)
    totals = summary.overview.iloc[0]
    message = f"wrote the report on {totals['reviews']:,} reviews to {output_path}"
    if excluded_count := totals["rows"] - totals["reviews"]:
        message += f"; {excluded_count:,} more rows were set aside"
    click.echo(message, err=True)
