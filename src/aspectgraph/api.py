"""Train and evaluate models from Python. The `train` and `evaluate` commands call this module."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aspectgraph.analysis.analyzer import Analyzer, resolve_analyzer
from aspectgraph.analysis.evaluate import evaluate_source
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.file_writers import WRITERS, validate_output_path
from aspectgraph.data.splits import find_split_files
from aspectgraph.data.tables import Table
from aspectgraph.data.taxonomy_file import TaxonomySource
from aspectgraph.errors import UserError, require_extra
from aspectgraph.settings import Settings, validate_sections

if TYPE_CHECKING:
    import pandas as pd

type PathLike = str | os.PathLike[str]

_DATAFRAME_SOURCE = "DataFrame"  # the `data.source` of messages and of a model's `trained_on`


def train_model(
    labelled: pd.DataFrame | PathLike,
    output_directory: PathLike,
    *,
    initial_model: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    text_column: str | None = None,
) -> dict[str, Any]:
    """Train and save a model, and score it on held-out reviews. It requires the `train` extra.

    Args:
        labelled: A DataFrame, a file, a directory with a file per split, or a catalogue name.
        output_directory: A new or empty directory, or a model to replace.
        initial_model: A ready model or a model directory to fine-tune. By default, the heads
            start from random weights.
        overrides: Keys of params.yaml, such as `{"gcn.layers": 3}`.
        text_column: The column that holds the reviews, if its name is not a standard one.

    Returns:
        The test scores, as `evaluate_model` returns them. In a distributed run, all processes but
        the main one return an empty dictionary.

    Raises:
        UserError: The data, a setting or a model is invalid.
    """
    options = {"train.initial_model": initial_model, "data.text_column": text_column}
    settings, table = _resolve_inputs(labelled, overrides or {}, options)
    corpus = load_corpus(table, settings.data) if table else None
    with require_extra("train", "training"):
        from aspectgraph.training import pipeline

    return pipeline.train_model(settings, Path(output_directory), corpus) or {}


def evaluate_model(
    labelled: pd.DataFrame | PathLike,
    model: Analyzer | PathLike | None = None,
    *,
    errors_path: PathLike | None = None,
    engine: str = "auto",
    taxonomy: TaxonomySource | None = None,
    overrides: Mapping[str, Any] | None = None,
    text_column: str | None = None,
) -> dict[str, Any]:
    """Score a model on the test split of `labelled` or, if it has none, on all of its reviews.

    Args:
        labelled: A DataFrame, a file, a directory with a file per split, or a catalogue name.
        model: A ready model (`general` by default), a model directory or a loaded Analyzer.
        errors_path: A CSV, xlsx, JSON Lines or Parquet file for the reviews with a mistake. It can
            be corrected and passed to `train_model`.
        engine: As in `Analyzer.load`. It does not apply to a loaded Analyzer.
        taxonomy: As in `Analyzer.load`. The labels then use its aspects.
        overrides: Keys of the sections `data` and `evaluate` of params.yaml.
        text_column: The column that holds the reviews, if its name is not a standard one.

    Returns:
        Scores from 0 to 100, nested as in metrics/test.json, with None where one does not apply.
        `reviews` is the number of scored reviews. `intervals` maps names such as
        `polarity.accuracy` to 95% bootstrap intervals, and is empty below 20 reviews. `aspects`
        maps each category to its scores.

    Raises:
        UserError: The data, a setting or the model is invalid.
    """
    validate_sections(overrides or {}, ("data", "evaluate"), "the model is already trained")
    settings, table = _resolve_inputs(labelled, overrides or {}, {"data.text_column": text_column})
    errors_file = None if errors_path is None else Path(errors_path)
    if errors_file:
        validate_output_path(errors_file, WRITERS, find_split_files(Path(settings.data.source)))
    return evaluate_source(resolve_analyzer(model, engine, taxonomy), settings, table, errors_file)


def _resolve_inputs(
    labelled: pd.DataFrame | PathLike, overrides: Mapping[str, Any], options: dict[str, Any]
) -> tuple[Settings, Table | None]:
    """Apply `overrides`, then the `options` that are not None. A DataFrame becomes a table."""
    is_path = isinstance(labelled, str | os.PathLike)
    values = {**overrides, "data.source": labelled if is_path else _DATAFRAME_SOURCE}
    values |= {key: value for key, value in options.items() if value is not None}
    settings = Settings().apply_overrides(
        {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in values.items()
        }
    )
    if is_path:
        return settings, None
    import pandas as pd

    if not isinstance(labelled, pd.DataFrame):
        raise UserError(f"labelled must be a DataFrame or a path, got {type(labelled).__name__}")
    return settings, Table.from_dataframe(labelled, settings.data.text_column)
