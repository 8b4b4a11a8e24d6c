"""Options and parsers that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from aspectgraph.inference import DEFAULT_MODEL_NAME, ENGINE_NAMES, READY_MODEL_NAMES

PATH_TYPE = click.Path(path_type=Path)

_MODEL_HELP = f"A model directory, or a ready model: {', '.join(READY_MODEL_NAMES)}."
model_option = click.option("--model", "-m", help=f"{_MODEL_HELP}  [default: {DEFAULT_MODEL_NAME}]")
required_model_option = click.option("--model", "-m", required=True, help=_MODEL_HELP)
_text_column_option = click.option("--text-column", help="The column that holds the reviews.")
_encoding_option = click.option(
    "--encoding", help="That of a text file, such as gbk or cp950. By default, it is detected."
)
_sheet_option = click.option(
    "--sheet", "sheet_titles", multiple=True, help="A sheet to read; may be repeated."
)
taxonomy_option = click.option(
    "--taxonomy", type=PATH_TYPE, help="A YAML file or a sheet with your own aspects and examples."
)
engine_option = click.option(
    "--engine",
    "engine_name",
    type=click.Choice(ENGINE_NAMES),
    default="auto",
    help="ONNX Runtime, or PyTorch in that precision. By default, the fastest available.",
)
overrides_option = click.option(
    "--set", "-S", "overrides", multiple=True, metavar="KEY=VALUE", help="A key of params.yaml."
)


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that settle how an ambiguous file is read."""
    return _text_column_option(_encoding_option(_sheet_option(command)))


def build_output_option(help_text: str, required: bool = True) -> Callable[[Any], Any]:
    return click.option(
        "--output", "-o", "output_path", type=PATH_TYPE, required=required, help=help_text
    )


def parse_name_list(
    _context: click.Context, _option: click.Parameter, value: str | None
) -> list[str] | None:
    """Split an option's value at ASCII and full-width commas."""
    return [name.strip() for name in value.replace("，", ",").split(",")] if value else None
