"""Parse long tables, which have one row per opinion with its category, its term or both."""

import logging
from collections.abc import Iterator, Sequence

from aspectgraph.data.annotation_parser import AnnotationParser
from aspectgraph.data.aspect_layout import AspectLayout, detect_aspect_layout
from aspectgraph.data.column_names import ID_COLUMN_NAMES, POLARITY_COLUMN_NAMES
from aspectgraph.data.corrections import parse_corrected_rows
from aspectgraph.data.label_parsing import UNLABELLED_STATUS, resolve_zero_class
from aspectgraph.data.source_files import SourceFile, count_column_values
from aspectgraph.data.splits import filter_annotations
from aspectgraph.data.tables import Row
from aspectgraph.errors import UserError
from aspectgraph.schema import Corpus, Review
from aspectgraph.settings import DataSettings
from aspectgraph.task import Task

logger = logging.getLogger(__name__)

# Without labels, a review with such a status is not a review without opinions.
_UNLABELLED_STATUSES = ("refused", UNLABELLED_STATUS)


def parse_long_format(
    source_files: Sequence[SourceFile], settings: DataSettings, known_categories: Sequence[str]
) -> Corpus:
    """Return the corpus in `source_files`.

    The categories are `settings.aspects`, or else those in the data plus `known_categories`.
    """
    polarity_columns = [
        source_file.table.require_column(*POLARITY_COLUMN_NAMES) for source_file in source_files
    ]
    value_counts_by_column = count_column_values(source_files)
    label_values = {
        value for column in polarity_columns for value in value_counts_by_column[column]
    }
    zero_class = resolve_zero_class(label_values, settings.zero_means)
    rows = [row for source_file in source_files for row in source_file.rows]
    layout = detect_aspect_layout(source_files[0].table, rows, settings.task)
    reviews = [
        review
        for source_file in source_files
        for review in _parse_reviews(source_file, layout, zero_class)
    ]
    categories = _resolve_categories(reviews, settings.aspects, known_categories)
    if settings.aspects:
        reviews = [filter_annotations(review, categories) for review in reviews]
    return Corpus(task=Task.for_categories(categories), reviews=reviews)


def _resolve_categories(
    reviews: Sequence[Review], selected_categories: Sequence[str], known_categories: Sequence[str]
) -> list[str]:
    """Return the validated `selected_categories` or, if there are none, all categories."""
    annotated_categories = {
        annotation.category
        for review in reviews
        for annotation in review.annotations
        if annotation.category
    }
    all_categories = sorted({*known_categories, *annotated_categories})
    if selected_categories:
        for category in selected_categories:
            if category not in all_categories:
                raise UserError(
                    f"data.aspects contains {category}, which is not among the data's "
                    f"categories ({', '.join(all_categories) or 'none'})"
                )
        return list(dict.fromkeys(selected_categories))
    unannotated_categories = sorted(set(known_categories) - annotated_categories)
    if annotated_categories and unannotated_categories:
        logger.warning(
            "the data has no opinion on %s, which count as not mentioned. If they were not "
            "labelled, list the labelled aspects in data.aspects",
            ", ".join(unannotated_categories),
        )
    return all_categories


def _parse_reviews(source_file: SourceFile, layout: AspectLayout, zero_class: str) -> list[Review]:
    """Return the labelled reviews of one table, in order of their first row."""
    table = source_file.table
    parser = AnnotationParser(table, layout, zero_class)
    reviews, unlabelled_ids = [], []
    for review, rows in _group_rows(source_file, layout):
        if table.is_prediction_table:
            row_annotations = parse_corrected_rows(table, rows, layout, zero_class)
            annotations = tuple(annotation for _, annotation in row_annotations)
        else:
            annotations = tuple(filter(None, map(parser.parse_row, rows)))
        if not annotations and all(row.cells.get("status") in _UNLABELLED_STATUSES for row in rows):
            unlabelled_ids.append(review.id)
        else:
            reviews.append(review._replace(annotations=annotations))
    if unlabelled_ids:
        logger.warning(
            "%s: skipped %d reviews that were refused or never labelled, such as review %s",
            table.name,
            len(unlabelled_ids),
            unlabelled_ids[0],
        )
    return reviews


def _group_rows(
    source_file: SourceFile, layout: AspectLayout
) -> Iterator[tuple[Review, list[Row]]]:
    """Yield each review, without annotations, and its rows.

    Rows with the same text are one review unless their ids differ. A row with a blank id, such as
    one that a user added, joins the first review with its text.
    """
    groups_by_id = _has_review_ids(source_file) and layout is not AspectLayout.TERMS
    id_by_text = {row.text: row.id for row in reversed(source_file.rows) if row.id.strip()}
    group_by_key: dict[tuple[str | None, ...], tuple[Review, list[Row]]] = {}
    for row, review in source_file.iter_unlabelled_reviews():
        review_id = row.id if row.id.strip() else id_by_text.get(row.text, row.id)
        key = (review_id if groups_by_id else None, row.text, review.split)
        _, rows = group_by_key.setdefault(key, (review._replace(id=review_id), []))
        rows.append(row)
    yield from group_by_key.values()


def _has_review_ids(source_file: SourceFile) -> bool:
    """Return whether the ids identify reviews. Ids that never repeat may number the rows."""
    table, rows = source_file.table, source_file.rows
    has_repeated_ids = len({row.id for row in rows}) < len(rows)
    has_id_column = table.find_column(ID_COLUMN_NAMES) is not None
    return has_repeated_ids or (table.is_prediction_table and has_id_column)
