"""Load a labelled source in wide or long format, and resolve its task from `data.task`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from aspectgraph.data.column_names import (
    ASPECT_COLUMN_NAMES,
    CATEGORY_COLUMN_NAMES,
    POLARITY_COLUMN_NAMES,
)
from aspectgraph.data.label_parsing import ColumnKind, classify_column
from aspectgraph.data.long_format import parse_long_format
from aspectgraph.data.source_files import SourceFile, count_column_values
from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.splits import find_split_files
from aspectgraph.data.table_loader import open_table
from aspectgraph.data.tables import Table
from aspectgraph.data.wide_format import parse_wide_format
from aspectgraph.errors import UserError
from aspectgraph.schema import CONFLICT, Annotation, Corpus, Review
from aspectgraph.settings import DataSettings
from aspectgraph.task import Task

logger = logging.getLogger(__name__)


def load_corpus(
    source: Path | Table, settings: DataSettings, known_categories: Sequence[str] = ()
) -> Corpus:
    """Load the labelled reviews in `source`. A review's split is None unless the source sets it.

    Args:
        source: A file, a directory of train, dev and test files, or a table.
        settings: Its `text_column`, `encoding` and `sheets` apply only to files.
        known_categories: A trained model's categories, which a small file may not all contain.
    """
    if isinstance(source, Table):
        source_name = source.name
        source_files = [SourceFile.from_table(source)]
    else:
        source_name = str(source)
        source_files = [
            SourceFile.from_table(
                open_table(path, settings.text_column, settings.encoding, settings.sheets), split
            )
            for path, split in find_split_files(source).items()
        ]
    parse_format = parse_long_format if _is_long_format(source_files[0]) else parse_wide_format
    corpus = parse_format(source_files, settings, known_categories)
    return _resolve_task(corpus, settings.task, source_name)


def _is_long_format(source_file: SourceFile) -> bool:
    table = source_file.table
    aspect_column = table.find_column(ASPECT_COLUMN_NAMES)
    polarity_column = table.find_column(POLARITY_COLUMN_NAMES)
    term_columns = SpanColumns.for_terms(table)
    if table.has_generated_term_columns or term_columns.ordinal:
        return True
    if aspect_column and polarity_column:
        return True
    # In a wide table, a column such as 属性 or `category` may describe the product instead.
    has_label_columns = any(
        classify_column(column, value_counts) is ColumnKind.ASPECT
        for column, value_counts in count_column_values([source_file]).items()
    )
    if has_label_columns:
        return False
    category_column = table.find_column(CATEGORY_COLUMN_NAMES)
    has_terms = term_columns.term or (term_columns.start and term_columns.end)
    return bool(aspect_column or (polarity_column and (category_column or has_terms)))


def _resolve_task(corpus: Corpus, task_name: str, source_name: str) -> Corpus:
    """Return `corpus` with the task that `task_name` (`data.task`) selects for its annotations.

    Raises:
        UserError: The annotations do not support that task.
    """
    annotations = [annotation for review in corpus.reviews for annotation in review.annotations]
    if not annotations:
        raise UserError(f"{source_name} has no opinions: every label is blank or not mentioned")
    if task_name == "term":
        return _build_term_corpus(corpus.reviews, source_name, extracts_opinions=False)

    if task_name == "category":
        if not any(annotation.category for annotation in annotations):
            raise UserError(f"{source_name} has only term labels, but category labels are required")
        return corpus
    if not all(annotation.category for annotation in annotations):
        return _build_term_corpus(corpus.reviews, source_name, extracts_opinions=True)

    if task_name == "tuple" and not any(annotation.has_span for annotation in annotations):
        raise UserError(
            f"data.task is tuple, but {source_name} has no term or opinion spans; set it to auto"
        )
    extracts_opinions = task_name == "tuple" or _has_mostly_opinion_spans(annotations)
    task = Task.for_categories(corpus.task.categories, extracts_opinions=extracts_opinions)
    return Corpus(task=task, reviews=corpus.reviews)


def _has_mostly_opinion_spans(annotations: Sequence[Annotation]) -> bool:
    span_count = sum(annotation.opinion_span is not None for annotation in annotations)
    return 2 * span_count >= len(annotations)


def _build_term_corpus(reviews: list[Review], source_name: str, extracts_opinions: bool) -> Corpus:
    """Return a corpus whose aspects are terms.

    Reviews without terms, and terms with the polarity `conflict`, can only train extraction. They
    are dropped unless `extracts_opinions` is true.
    """
    if not extracts_opinions:
        reviews = [_remove_conflicts(review) for review in reviews]
    reviews_with_terms = [review for review in reviews if review.term_spans]
    if not reviews_with_terms:
        has_categories = any(label.category for review in reviews for label in review.annotations)
        label_kind = "category" if has_categories else "opinion"
        raise UserError(f"{source_name} has only {label_kind} labels, but term labels are required")
    logger.info("the aspects are terms, in %d reviews (data.task)", len(reviews_with_terms))
    return Corpus(
        task=Task.for_terms(extracts_opinions=extracts_opinions),
        reviews=reviews if extracts_opinions else reviews_with_terms,
    )


def _remove_conflicts(review: Review) -> Review:
    annotations = tuple(
        annotation for annotation in review.annotations if annotation.polarity != CONFLICT
    )
    return review._replace(annotations=annotations)
