"""The commands that create or score a model: train, evaluate, distill and export."""

import json
from pathlib import Path
from typing import Any

import click

from aspectgraph.cli.options import (
    PATH_TYPE,
    build_output_option,
    engine_option,
    model_option,
    overrides_option,
    parse_name_list,
    required_model_option,
    table_options,
    taxonomy_option,
)
from aspectgraph.errors import require_extra
from aspectgraph.inference import READY_MODEL_NAMES


@click.command()
@click.argument("source")
@build_output_option("The directory for the model.")
@click.option(
    "--from",
    "initial_model",
    metavar="MODEL",
    help=f"The model to fine-tune: a directory, or one of {', '.join(READY_MODEL_NAMES)}.",
)
@table_options
@overrides_option
def train(
    source: str,
    output_path: Path,
    initial_model: str | None,
    overrides: tuple[str, ...],
    **reading_options: Any,
) -> None:
    """Train a model, and print its scores on held-out reviews.

    SOURCE is a labelled file, a directory of train, dev and test files, or a catalogue name
    such as citrus (a model-written sample), asap or mams. With few labelled reviews,
    use --from general-large or, for speed, --from general.
    """
    from aspectgraph.api import train_model

    summary = train_model(
        source,
        output_path,
        initial_model=initial_model,
        overrides=_parse_overrides(overrides) | _convert_to_overrides(**reading_options),
    )
    if summary:
        _print_scores(summary)
        click.echo(f"saved the model in {output_path}", err=True)


@click.command()
@click.argument("source")
@model_option
@taxonomy_option
@click.option(
    "--focus", callback=parse_name_list, metavar="A,B", help="The aspects of the focus scores."
)
@click.option(
    "--errors",
    "errors_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Write the reviews with a mistake, as a table to correct and train on.",
)
@engine_option
@table_options
@overrides_option
def evaluate(
    source: str,
    model: str | None,
    taxonomy: Path | None,
    focus: list[str] | None,
    errors_path: Path | None,
    engine_name: str,
    overrides: tuple[str, ...],
    **reading_options: Any,
) -> None:
    """Print a model's scores on labelled reviews, as JSON.

    SOURCE is as for train. If it has a test split, only that split is scored.
    """
    from aspectgraph.api import evaluate_model

    summary = evaluate_model(
        source,
        model,
        errors_path=errors_path,
        engine=engine_name,
        taxonomy=taxonomy,
        overrides=_parse_overrides(overrides)
        | _convert_to_overrides(**reading_options, focus=focus),
    )
    _print_scores(summary)


@click.command()
@click.argument("files", type=PATH_TYPE, nargs=-1, required=True)
@required_model_option
@build_output_option("The directory for the student.")
@engine_option
@table_options
@overrides_option
def distill(
    files: tuple[Path, ...],
    model: str,
    output_path: Path,
    engine_name: str,
    overrides: tuple[str, ...],
    **reading_options: Any,
) -> None:
    """Train a compact, fast copy of a model on the reviews in FILES, which need no labels.

    Use all the reviews of your domain, except those that you will evaluate the student on.
    """
    from aspectgraph.analysis.model_lookup import resolve_model_directory
    from aspectgraph.settings import validate_sections

    parsed_overrides = _parse_overrides(overrides)
    validate_sections(
        parsed_overrides, ("splice", "student", "train"), "a student has its teacher's head"
    )
    with require_extra("train", "the distill command"):
        from aspectgraph.training.distillation import distill_model

    texts = [text for file in files for text in _read_texts(file, reading_options)]
    _print_json(
        distill_model(
            resolve_model_directory(model), texts, output_path, parsed_overrides, engine_name
        )
    )
    click.echo(f"saved the compact model in {output_path}", err=True)


@click.command()
@click.argument("file", type=PATH_TYPE, required=False)
@required_model_option
@build_output_option("The directory for the export.")
@table_options
def export(file: Path | None, model: str, output_path: Path, **reading_options: Any) -> None:
    """Write a model as float32 ONNX, and print how closely it matches PyTorch.

    The check uses FILE's reviews, from the shortest to the longest, or the embedded sample.
    """
    from aspectgraph.analysis.model_lookup import resolve_model_directory

    with require_extra("train", "the export command"):
        from aspectgraph.export.api import export_model, load_sample_texts

    texts = _read_texts(file, reading_options) if file else load_sample_texts()
    _print_json(export_model(resolve_model_directory(model), output_path, texts).to_record())
    click.echo(f"wrote the ONNX model to {output_path}", err=True)


def _parse_overrides(overrides: tuple[str, ...]) -> dict[str, Any]:
    from aspectgraph.settings import parse_override

    return dict(map(parse_override, overrides))


def _convert_to_overrides(
    text_column: str | None,
    encoding: str | None,
    sheet_titles: tuple[str, ...],
    focus: list[str] | None = None,
) -> dict[str, Any]:
    """Return the settings of the options that were given."""
    value_by_key = {
        "data.text_column": text_column,
        "data.encoding": encoding,
        "data.sheets": list(sheet_titles),
        "evaluate.focus": focus,
    }
    return {key: value for key, value in value_by_key.items() if value}


def _print_scores(summary: dict[str, Any]) -> None:
    from aspectgraph.cli.score_table import print_scores

    _print_json(summary)
    print_scores(summary)


def _read_texts(path: Path, reading_options: dict[str, Any]) -> list[str]:
    from aspectgraph.data.table_loader import open_table

    return [row.text for row in open_table(path, **reading_options).iter_rows()]


def _print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))
