"""The table of `evaluate --errors`: the reviews with a mistake, as labelled training data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa

from aspectgraph.data.aspect_layout import PREDICTED_CATEGORY_COLUMN
from aspectgraph.data.file_writers import write_table
from aspectgraph.data.prediction_cells import abbreviate_repeats
from aspectgraph.data.prediction_rows import SPAN_COLUMNS
from aspectgraph.data.tables import PREDICTED_POLARITY_COLUMN
from aspectgraph.evaluation.mistakes import Comparison
from aspectgraph.schema import ABSENT, CLASSES, Corpus, Review, Span

_BASE_COLUMNS = {
    "id": pa.string(),
    "error": pa.string(),
    "confidence": pa.float64(),
    "aspect": pa.string(),
    "polarity": pa.string(),
    PREDICTED_CATEGORY_COLUMN: pa.string(),
    PREDICTED_POLARITY_COLUMN: pa.string(),
    "text": pa.string(),
}
_SPAN_COLUMNS = SPAN_COLUMNS | {"predicted_term": pa.string(), "predicted_opinion": pa.string()}


def write_error_table(
    path: Path, corpus: Corpus, comparisons_by_review: Iterable[list[Comparison]]
) -> int:
    """Write all opinions of each review that has a mistake, and return the number of such reviews.

    The label columns hold the gold labels, so the table is valid training data. A spurious
    prediction has the polarity `absent`. The most confident mistakes come first.
    """
    mistaken_reviews = [
        (review, sorted(comparisons, key=_get_sort_key))
        for review, comparisons in zip(corpus.reviews, comparisons_by_review, strict=True)
        if any(comparison.error for comparison in comparisons)
    ]
    mistaken_reviews.sort(key=lambda item: _get_sort_key(item[1][0]))
    has_spans = any(item.has_span for review in corpus.reviews for item in review.annotations)
    columns = _BASE_COLUMNS | (_SPAN_COLUMNS if has_spans else {})
    if not corpus.task.has_categories:
        del columns[PREDICTED_CATEGORY_COLUMN]
    schema = pa.schema(columns)

    def generate_review_rows(review: Review, comparisons: list[Comparison]) -> Iterator[list[Any]]:
        for comparison in comparisons:
            record = _build_record(review, comparison, corpus.task.categories)
            yield [record.get(name) for name in columns]

    review_rows = starmap(generate_review_rows, mistaken_reviews)
    rows = chain.from_iterable(map(abbreviate_repeats, review_rows))
    write_table(path, schema, rows, {"aspect": corpus.task.categories, "polarity": CLASSES})
    return len(mistaken_reviews)


def _get_sort_key(comparison: Comparison) -> tuple[bool, float]:
    return not comparison.error, -(comparison.confidence or 0)


def _build_record(
    review: Review, comparison: Comparison, categories: Sequence[str]
) -> dict[str, Any]:
    def get_span_text(span: Span | None) -> str | None:
        return review.text[slice(*span)] if span else None

    gold, predicted, error, confidence = comparison
    labelled = gold or predicted
    assert labelled is not None
    record = {
        "id": review.id,
        "error": error,
        "confidence": confidence and round(confidence, 4),
        "aspect": labelled.category if categories else get_span_text(labelled.term_span),
        "polarity": gold.polarity if gold else CLASSES[ABSENT],
        "text": review.text,
    }
    for name, span in (("term", labelled.term_span), ("opinion", labelled.opinion_span)):
        if span:
            record |= {name: get_span_text(span), f"{name}_start": span[0], f"{name}_end": span[1]}
    if predicted:
        record |= {
            PREDICTED_CATEGORY_COLUMN: predicted.category,
            PREDICTED_POLARITY_COLUMN: predicted.polarity,
            "predicted_term": get_span_text(predicted.term_span),
            "predicted_opinion": get_span_text(predicted.opinion_span),
        }
    return record
