"""The one aggregation behind the page, the workbook and the Python API."""

import logging
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aspectgraph.analysis.analyzer import Analyzer, resolve_analyzer
from aspectgraph.analysis.prediction_table import read_row_results
from aspectgraph.analysis.table_prediction import RowResult, predict_rows
from aspectgraph.data.table_loader import open_tables
from aspectgraph.data.tables import Row, Table
from aspectgraph.data.taxonomy_file import TaxonomySource
from aspectgraph.errors import UserError
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.report import aggregation, comparisons
from aspectgraph.report.column_detection import ReviewFields, read_review_fields
from aspectgraph.report.periods import divide_into_periods, validate_period_unit
from aspectgraph.report.review_selection import (
    find_exclusion_reasons,
    parse_date_range,
    tabulate_results,
)
from aspectgraph.report.summary import MAX_ASPECTS, ReviewSummary
from aspectgraph.report.wording import format_notice, load_translations

logger = logging.getLogger(__name__)

type PathLike = str | Path


class _Predictions(NamedTuple):
    row_results: Iterable[RowResult]  # of the rows that were not set aside
    model_metadata: ModelMetadata | None


def summarize_reviews(
    reviews: pd.DataFrame | PathLike | Sequence[PathLike],
    model: Analyzer | PathLike | None = None,
    *,
    date_column: str | None = None,
    rating_column: str | None = None,
    product_column: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    period: str | None = None,
    engine: str = "auto",
    taxonomy: TaxonomySource | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    sheet_titles: Sequence[str] = (),
) -> ReviewSummary:
    """Compute the figures of the `report` command.

    Args:
        reviews: A DataFrame, or the paths of files that form one table. If it is a prediction
            table, its opinions are used and no model is loaded.
        model: An Analyzer, or the name or directory of a model. By default, `general`.
        date_column: The column with the reviews' dates. By default it is detected.
        rating_column: The column with the ratings. By default it is detected.
        product_column: The column with the products or shops. By default it is detected.
        since: Count only the reviews from this day, month, quarter or year on.
        until: Count only the reviews up to the end of this day, month, quarter or year.
        period: `day`, `week`, `month`, `quarter` or `year`. By default it suits the dates.
        engine: As in `Analyzer.load`.
        taxonomy: As in `Analyzer.load`. It does not apply to a prediction table.
        text_column: The column with the reviews. By default it is detected.
        encoding: That of text files. By default it is detected.
        sheet_titles: The sheets to read in each workbook. By default they are detected.

    Returns:
        A record of DataFrames.

    Raises:
        UserError: The input is unreadable, or an argument does not apply to it.
    """
    date_range = parse_date_range(since, until)
    if isinstance(reviews, pd.DataFrame):
        paths, table = [], Table.from_dataframe(reviews, text_column)
    else:
        paths = list(map(Path, [reviews] if isinstance(reviews, str | Path) else reviews))
        table = open_tables(paths, text_column, encoding, sheet_titles).drop_term_columns()
    stored_results = list(read_row_results(table)) if table.is_prediction_table else None
    rows = list(table.iter_rows()) if stored_results is None else [row for row, _ in stored_results]

    requested_columns = {"date": date_column, "rating": rating_column, "product": product_column}
    fields = read_review_fields(table, rows, requested_columns)
    _log_fields(fields)
    if (any(date_range) or period) and "date" not in fields.column_by_field:
        raise UserError(
            f"since, until and period require dates, but {table.name} has no usable date column; "
            "set --date (date_column)"
        )
    validate_period_unit(period, fields.date_unit)
    exclusion_reasons = find_exclusion_reasons(table, rows, fields, date_range)

    row_indices = exclusion_reasons.index[exclusion_reasons.isna()]
    if stored_results is None:
        analyzer = resolve_analyzer(model, engine, taxonomy)
        predictions = _predict(analyzer, table, [rows[index] for index in row_indices])
    elif taxonomy is not None:
        raise UserError(
            f"{table.name} already has its aspects; give the taxonomy to predict instead"
        )
    else:
        logger.info("%s is a prediction table: its opinions are used, and no model", table.name)
        predictions = _Predictions([stored_results[index] for index in row_indices], None)
    source_name = ", ".join(path.name for path in paths)
    return _build_summary(fields, exclusion_reasons, predictions, period, source_name)


def _log_fields(fields: ReviewFields) -> None:
    messages = load_translations("messages.toml", "en")
    for notice in fields.notices:
        logger.warning("%s", format_notice(notice, messages))
    for field, column in fields.column_by_field.items():
        logger.info("reading the %s from the column %s", field, column)


def _predict(analyzer: Analyzer, table: Table, rows: list[Row]) -> _Predictions:
    if analyzer.metadata.task.requires_aspects:
        raise UserError(
            "a report requires a model that detects aspects; this one only classifies given aspects"
        )
    row_results = predict_rows(analyzer, table, rows, len(rows), use_term_columns=False)
    return _Predictions(row_results=row_results, model_metadata=analyzer.metadata)


def _build_summary(
    fields: ReviewFields,
    exclusion_reasons: pd.Series,
    predictions: _Predictions,
    period_unit: str | None,
    source_name: str,
) -> ReviewSummary:
    row_indices = exclusion_reasons.index[exclusion_reasons.isna()]
    texts, opinions = tabulate_results(row_indices, predictions.row_results)
    exclusion_reasons = exclusion_reasons.copy()
    exclusion_reasons[row_indices.difference(texts.index)] = "refused"

    reviews = fields.values[exclusion_reasons.isna()].copy()
    periods = divide_into_periods(reviews["date"], fields.date_unit, period_unit)
    reviews.insert(0, "review_number", reviews.index + 1)
    reviews.insert(2, "period", periods.labels)
    opinions = reviews.merge(opinions, on="review_number")
    reviews = reviews.assign(text=texts).reset_index(drop=True)

    aspects = aggregation.count_aspects(opinions, len(reviews))
    # The comparisons keep this order of the aspects.
    complaints = (
        aspects[["aspect"]].head(MAX_ASPECTS).merge(aggregation.select_complaints(opinions))
    )
    return ReviewSummary(
        overview=aggregation.build_overview(exclusion_reasons, reviews, opinions),
        aspects=aspects,
        terms=aggregation.count_terms(opinions, aspects, len(reviews)),
        phrases=aggregation.count_phrases(opinions, aspects),
        periods=periods.table,
        trend=comparisons.build_trend(complaints, periods.table),
        changes=comparisons.find_changes(complaints, periods.table),
        rating_costs=comparisons.estimate_rating_costs(complaints, reviews),
        products=comparisons.compare_products(complaints, reviews),
        reviews=reviews,
        opinions=opinions,
        column_by_field=fields.column_by_field,
        notices=fields.notices,
        period_unit=periods.unit,
        source_name=source_name,
        model_metadata=predictions.model_metadata,
    )
