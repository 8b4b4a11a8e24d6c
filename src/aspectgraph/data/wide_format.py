"""Parse wide tables, which have one row per review and one label column per aspect category."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from aspectgraph.data.column_names import ID_COLUMN_NAMES
from aspectgraph.data.label_parsing import LABEL_EXAMPLES, detect_aspect_columns, resolve_zero_class
from aspectgraph.data.source_files import SourceFile, count_column_values, require_label
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from aspectgraph.schema import Annotation, Corpus, Review
from aspectgraph.settings import DataSettings
from aspectgraph.task import Task

logger = logging.getLogger(__name__)


def parse_wide_format(
    source_files: Sequence[SourceFile], settings: DataSettings, known_categories: Sequence[str]
) -> Corpus:
    """Return the corpus in `source_files`.

    The categories are `settings.aspects`, or else the `known_categories` that have a column, or
    else the columns that contain labels.
    """
    first_table = source_files[0].table
    value_counts_by_column = count_column_values(source_files)
    categories = (
        list(dict.fromkeys(settings.aspects))
        or [category for category in known_categories if first_table.find_column([category])]
        or detect_aspect_columns(value_counts_by_column)
    )
    if not categories:
        raise UserError(
            f"{first_table.name} has no labels: expected one column per aspect with the values "
            f"{LABEL_EXAMPLES}, or the columns aspect and polarity; "
            f"found {', '.join(first_table.columns)}"
        )
    label_columns = {
        source_file.table.require_column(category)
        for source_file in source_files
        for category in categories
    }
    _log_ignored_columns(first_table, value_counts_by_column, label_columns)

    label_values = {value for column in label_columns for value in value_counts_by_column[column]}
    zero_class = resolve_zero_class(label_values, settings.zero_means)
    reviews = [
        review
        for source_file in source_files
        for review in _parse_reviews(source_file, categories, zero_class)
    ]
    return Corpus(task=Task.for_categories(categories), reviews=reviews)


def _log_ignored_columns(
    table: Table, value_counts_by_column: Mapping[str, Counter[str]], label_columns: set[str]
) -> None:
    used_columns = {*label_columns, table.find_column(ID_COLUMN_NAMES)}
    ignored_columns = [
        column
        for column in table.columns
        if column in value_counts_by_column and column not in used_columns
    ]
    if ignored_columns:
        logger.info("columns not used as aspects: %s", ", ".join(ignored_columns))


def _parse_reviews(
    source_file: SourceFile, categories: Sequence[str], zero_class: str
) -> Iterator[Review]:
    table = source_file.table
    column_by_category = {category: table.require_column(category) for category in categories}
    # AI Challenger's files enclose every text in an extra pair of quotes.
    has_extra_quotes = all(_is_quoted(row.text) for row in source_file.rows)
    for row, review in source_file.iter_unlabelled_reviews():
        annotations = []
        for category, column in column_by_category.items():
            class_name = require_label(table, row, column, zero_class)
            if class_name != "absent":
                annotations.append(Annotation(category=category, polarity=class_name))
        text = review.text[1:-1] if has_extra_quotes else review.text
        yield review._replace(text=text, annotations=tuple(annotations))


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] == '"'
