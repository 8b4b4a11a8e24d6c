"""Detect whether the `aspect` and `category` columns of a long table contain categories."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from aspectgraph.data.column_names import (
    ASPECT_COLUMN_NAMES,
    CATEGORY_COLUMN_NAMES,
    POLARITY_COLUMN_NAMES,
)
from aspectgraph.data.label_parsing import is_implicit_term
from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.tables import Row, Table

logger = logging.getLogger(__name__)

PREDICTED_CATEGORY_COLUMN = "predicted_aspect"  # in the error table of a model with categories
# Thresholds for detecting that an aspect column contains terms rather than categories.
_MAX_CATEGORY_COUNT = 50
_MIN_IN_TEXT_FRACTION = 0.9
_MIN_QUAD_IN_TEXT_FRACTION = 0.6


class AspectLayout(Enum):
    CATEGORIES = auto()  # `aspect`, or else `category`, is the category of every opinion
    OPTIONAL_CATEGORIES = auto()  # the same column, but an opinion may have only spans
    TERMS = auto()  # no categories: `term`, or else `aspect`, is the term
    TERMS_AND_CATEGORIES = auto()  # `aspect` is the term, and `category` is its category


def detect_aspect_layout(
    table: Table, rows: Sequence[Row], task_name: str = "auto"
) -> AspectLayout:
    """Return the meaning of a long table's aspect columns.

    Args:
        table: The table, or the first of several with the same columns.
        rows: The rows of all tables.
        task_name: The setting `data.task`.
    """
    if _has_term_and_category_columns(table, rows):
        layout = AspectLayout.TERMS_AND_CATEGORIES
    elif _has_terms_as_aspects(table, rows, task_name):
        layout = AspectLayout.TERMS
    elif task_name == "term" or table.has_separate_term_labels:
        layout = AspectLayout.OPTIONAL_CATEGORIES
    elif _get_values(rows, find_category_column(table, AspectLayout.CATEGORIES)):
        layout = AspectLayout.CATEGORIES
    else:
        layout = AspectLayout.OPTIONAL_CATEGORIES
    category_column = find_category_column(table, layout)
    other_column = table.find_column(CATEGORY_COLUMN_NAMES)
    is_other_column_ignored = other_column != category_column and not table.is_prediction_table
    if is_other_column_ignored and _get_values(rows, other_column):
        logger.warning(
            "%s: the column %s is not used, because it seems to describe the product",
            table.name,
            other_column,
        )
    return layout


def find_category_column(table: Table, layout: AspectLayout) -> str | None:
    """Return the column that contains the aspect categories, if any."""
    if layout is AspectLayout.TERMS:
        return None
    if layout is AspectLayout.TERMS_AND_CATEGORIES:
        return table.find_column(CATEGORY_COLUMN_NAMES)
    return table.find_column((*ASPECT_COLUMN_NAMES, *CATEGORY_COLUMN_NAMES))


def find_label_columns(table: Table) -> list[str]:
    """Return the label columns of a table with one row per labelled term, such as SetFit's.

    Any other table has none, because an export of reviews can have columns such as 属性 and 标签.
    """
    polarity_column = table.find_column(POLARITY_COLUMN_NAMES)
    term_columns, opinion_columns = SpanColumns.for_terms(table), SpanColumns.for_opinions(table)
    if not (polarity_column and (term_columns.term or opinion_columns.term)):
        return []
    aspect_columns = map(table.find_column, (ASPECT_COLUMN_NAMES, CATEGORY_COLUMN_NAMES))
    return list(filter(None, (polarity_column, *aspect_columns, *term_columns, *opinion_columns)))


def _get_values(rows: Sequence[Row], column: str | None) -> set[str]:
    """Return the distinct non-blank values of `column`."""
    return {row.cells.get(column or "", "").strip() for row in rows} - {""}


def _has_term_and_category_columns(table: Table, rows: Sequence[Row]) -> bool:
    """Return whether `aspect` contains terms and `category` contains their categories."""
    aspect_column = table.find_column(ASPECT_COLUMN_NAMES)
    category_column = table.find_column(CATEGORY_COLUMN_NAMES)
    if table.is_prediction_table or SpanColumns.for_terms(table).term:
        return False
    if not aspect_column or not category_column:
        return False
    aspect_rows = [row for row in rows if _get_explicit_aspect(row, aspect_column)]
    in_text_count = sum(_is_aspect_in_text(row, aspect_column) for row in aspect_rows)
    # With opinion words and several categories, the table is very likely one of quadruples.
    has_quads = any(SpanColumns.for_opinions(table)) and len(_get_values(rows, category_column)) > 1
    min_fraction = _MIN_QUAD_IN_TEXT_FRACTION if has_quads else _MIN_IN_TEXT_FRACTION
    has_terms = in_text_count >= min_fraction * len(aspect_rows)
    return has_terms and not _is_product_category(table, rows, category_column, aspect_column)


def _has_terms_as_aspects(table: Table, rows: Sequence[Row], task_name: str) -> bool:
    """Return whether the aspect or category column does not contain aspect categories.

    Such a column contains terms from the review, or the category of the product.
    """
    if task_name == "category" or table.find_column([PREDICTED_CATEGORY_COLUMN]):
        return False
    task_requires_terms = task_name in ("term", "tuple")
    if table.is_prediction_table:
        return _is_term_model_output(table, rows)
    if aspect_column := table.find_column(ASPECT_COLUMN_NAMES):
        return _is_term_column(table, rows, aspect_column, task_requires_terms)
    category_column = table.find_column(CATEGORY_COLUMN_NAMES)
    term_column = SpanColumns.for_terms(table).term
    if task_requires_terms or not category_column or not term_column:
        return False
    return _is_product_category(table, rows, category_column, term_column)


def _is_term_model_output(table: Table, rows: Sequence[Row]) -> bool:
    """Return whether most aspects of a prediction table equal their terms."""
    term_columns = SpanColumns.for_terms(table)
    if not term_columns.start:
        return False
    aspect_column = table.find_column(ASPECT_COLUMN_NAMES) or ""
    term_column = term_columns.term or aspect_column
    aspect_rows = [row for row in rows if row.cells.get(aspect_column)]
    equal_count = sum(row.cells[aspect_column] == row.cells.get(term_column) for row in aspect_rows)
    # An edited term differs from its row's other cell, but only a category is outside the text.
    outside_text_count = sum(not _is_aspect_in_text(row, aspect_column) for row in aspect_rows)
    return 2 * equal_count >= len(aspect_rows) + 2 * outside_text_count


def _is_term_column(
    table: Table, rows: Sequence[Row], aspect_column: str, task_requires_terms: bool
) -> bool:
    """Return whether nearly all values of `aspect_column` are substrings of their reviews."""
    span_column_names = [column for column in SpanColumns.for_terms(table) if column]
    aspect_rows = [row for row in rows if _get_explicit_aspect(row, aspect_column)]
    aspects = {_get_explicit_aspect(row, aspect_column) for row in aspect_rows}
    # A few category names such as 快递 can occur in every text, so require a second indication.
    if not (span_column_names or task_requires_terms or len(aspects) > _MAX_CATEGORY_COUNT):
        return False
    in_text_count = sum(
        _is_aspect_in_text(row, aspect_column)
        and all(row.cells.get(column) for column in span_column_names)
        for row in aspect_rows
    )
    return in_text_count > _MIN_IN_TEXT_FRACTION * len(aspect_rows)


def _get_explicit_aspect(row: Row, aspect_column: str) -> str:
    aspect = row.cells.get(aspect_column, "").strip()
    return "" if is_implicit_term(aspect) else aspect.lower()


def _is_aspect_in_text(row: Row, aspect_column: str) -> bool:
    return _get_explicit_aspect(row, aspect_column) in row.text.lower()


def _is_product_category(
    table: Table, rows: Sequence[Row], category_column: str, term_column: str
) -> bool:
    """Return whether `category_column` never varies within a text, although the terms do.

    A table with opinion words, or with a row that has no term, always has aspect categories.
    """
    has_only_terms = all(_get_explicit_aspect(row, term_column) for row in rows)
    if any(SpanColumns.for_opinions(table)) or not has_only_terms:
        return False
    rows_by_text = defaultdict(list)
    for row in rows:
        rows_by_text[row.text].append(row)
    row_groups = [group for group in rows_by_text.values() if len(group) > 1] or [list(rows)]
    return all(len(_get_values(group, category_column)) <= 1 for group in row_groups)
