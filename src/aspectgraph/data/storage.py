"""Write a corpus to a directory and read it back.

Texts and annotations are separate files, so changing a label does not rerun the stages that
depend only on the texts.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from aspectgraph.files import read_json, read_parquet, write_json, write_parquet
from aspectgraph.schema import CLASSES, SPLITS, Annotation, Corpus, Review, Span
from aspectgraph.task import Task

_REVIEWS_FILE_NAME = "reviews.parquet"
_ANNOTATIONS_FILE_NAME = "opinions.parquet"
_COUNTS_FILE_NAME = "counts.json"

# In both schemas, `review` is the row index in reviews.parquet.
_REVIEW_SCHEMA = pa.schema(
    {"review": pa.int32(), "id": pa.string(), "split": pa.string(), "text": pa.string()}
)
_ANNOTATION_SCHEMA = pa.schema(
    {
        "review": pa.int32(),
        "aspect": pa.string(),
        "polarity": pa.string(),
        "start": pa.int32(),
        "end": pa.int32(),
        "opinion_start": pa.int32(),
        "opinion_end": pa.int32(),
    }
)


def write_corpus(directory: Path, corpus: Corpus) -> None:
    review_rows = (
        {"review": review_index, "id": review.id, "split": review.split, "text": review.text}
        for review_index, review in enumerate(corpus.reviews)
    )
    annotation_rows = (
        _serialize_annotation(review_index, annotation)
        for review_index, review in enumerate(corpus.reviews)
        for annotation in review.annotations
    )
    write_parquet(directory / _REVIEWS_FILE_NAME, _REVIEW_SCHEMA, review_rows)
    write_parquet(directory / _ANNOTATIONS_FILE_NAME, _ANNOTATION_SCHEMA, annotation_rows)
    write_json(directory / _COUNTS_FILE_NAME, _build_counts(corpus))


def read_texts(directory: Path) -> list[str]:
    """Return the texts of a stored corpus. This reads only reviews.parquet."""
    return [row["text"] for row in read_parquet(directory / _REVIEWS_FILE_NAME)]


def read_corpus(directory: Path) -> Corpus:
    annotations_by_review_index = defaultdict(list)
    for row in read_parquet(directory / _ANNOTATIONS_FILE_NAME):
        annotations_by_review_index[row["review"]].append(_deserialize_annotation(row))
    reviews = [
        Review(
            id=row["id"],
            text=row["text"],
            split=row["split"],
            annotations=tuple(annotations_by_review_index[row["review"]]),
        )
        for row in read_parquet(directory / _REVIEWS_FILE_NAME)
    ]
    counts = read_json(directory / _COUNTS_FILE_NAME)
    categories = list(counts["train"].get("aspects", {}))  # a term task has none
    task = Task.for_categories(categories, extracts_opinions=counts["with_spans"])
    return Corpus(task=task, reviews=reviews)


def _serialize_annotation(review_index: int, annotation: Annotation) -> dict[str, Any]:
    term_start, term_end = annotation.term_span or (None, None)
    opinion_start, opinion_end = annotation.opinion_span or (None, None)
    return {
        "review": review_index,
        "aspect": annotation.category,
        "polarity": annotation.polarity,
        "start": term_start,
        "end": term_end,
        "opinion_start": opinion_start,
        "opinion_end": opinion_end,
    }


def _deserialize_annotation(row: dict[str, Any]) -> Annotation:
    return Annotation(
        category=row["aspect"],
        polarity=row["polarity"],
        term_span=_build_span(row["start"], row["end"]),
        opinion_span=_build_span(row["opinion_start"], row["opinion_end"]),
    )


def _build_span(start: int | None, end: int | None) -> Span | None:
    return None if start is None or end is None else (start, end)


def _build_counts(corpus: Corpus) -> dict[str, Any]:
    """Return the content of counts.json: the task, and each split's review and class counts."""
    labels = corpus.build_labels()
    counts: dict[str, Any] = {"with_spans": corpus.task.extracts_opinions}
    for split in SPLITS:
        review_indices = corpus.get_split_indices(split)
        class_counts = [
            dict(zip(CLASSES, aspect_counts, strict=True))
            for aspect_counts in corpus.count_classes(labels[review_indices]).tolist()
        ]
        counts[split] = {"reviews": len(review_indices)}
        if corpus.task.has_categories:
            counts[split]["aspects"] = dict(zip(corpus.task.categories, class_counts, strict=True))
        else:
            counts[split]["terms"] = class_counts[0]
    return counts
