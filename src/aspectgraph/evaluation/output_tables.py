"""The tables of the `evaluate` stage: predictions, extracted opinions and the confusion matrix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from aspectgraph.evaluation.metrics import count_confusions
from aspectgraph.evaluation.scoring import ScoredSplit
from aspectgraph.inference.calibration import Probabilities
from aspectgraph.schema import CLASSES, POLARITIES, POLARITY_COUNT, Review

_POLARITY_COLUMNS = [f"p_{name}" for name in POLARITIES]
PREDICTIONS_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("split", "id", "aspect", "gold", "predicted", "polarity")]
    + [(name, pa.float32()) for name in ("p_mentioned", *_POLARITY_COLUMNS)]
    + [("term_start", pa.int32()), ("term_end", pa.int32()), ("text", pa.string())]
)
EXTRACTIONS_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("split", "id", "aspect", "polarity", "term", "opinion")]
    + [("gold", pa.bool_()), ("found", pa.bool_()), ("text", pa.string())]
)


def build_prediction_rows(
    reviews: Sequence[Review],
    categories: Sequence[str],
    scored: ScoredSplit,
    probabilities: Probabilities,
) -> Iterator[dict[str, Any]]:
    """Yield a row per review and category, or per term.

    `predicted` includes detection; `polarity` is the prediction when the aspect is given.
    """
    predicted_labels, mention = scored.predictions.labels, probabilities.mention
    for row, review in enumerate(reviews):
        aspect_fields: list[dict[str, Any]] = [{"aspect": category} for category in categories] or [
            {"aspect": review.text[start:end], "term_start": start, "term_end": end}
            for start, end in review.term_spans
        ]
        for column, fields in enumerate(aspect_fields):
            yield fields | {
                "split": review.split,
                "id": review.id,
                "gold": CLASSES[scored.gold.labels[row, column]],
                "predicted": None if mention is None else CLASSES[predicted_labels[row, column]],
                "polarity": CLASSES[scored.predictions.polarity[row, column]],
                "p_mentioned": None if mention is None else mention[row, column],
                **dict(zip(_POLARITY_COLUMNS, probabilities.polarity[row, column], strict=True)),
                "text": review.text,
            }


def build_extraction_rows(
    reviews: Sequence[Review], categories: Sequence[str], scored: ScoredSplit
) -> Iterator[dict[str, Any]]:
    """Yield a row per gold or predicted opinion; nothing if the task extracts no opinions."""
    gold, predicted = scored.gold.opinions, scored.predictions.opinions
    if gold is None or predicted is None:
        return
    for review, gold_opinions, predicted_opinions in zip(reviews, gold, predicted, strict=True):
        for opinion in dict.fromkeys([*gold_opinions, *predicted_opinions]):
            annotation = opinion.to_annotation(categories)
            term_span, opinion_span = opinion.term_span, opinion.opinion_span
            yield {
                "split": review.split,
                "id": review.id,
                "aspect": annotation.category,
                "polarity": annotation.polarity,
                "term": review.text[slice(*term_span)] if term_span else None,
                "opinion": review.text[slice(*opinion_span)] if opinion_span else None,
                "gold": opinion in gold_opinions,
                "found": opinion in predicted_opinions,
                "text": review.text,
            }


def build_confusion_rows(scored: ScoredSplit) -> list[dict[str, Any]]:
    counts = count_confusions(scored.gold.labels, scored.predictions.labels).sum(0)
    if scored.predictions.mentioned is None:
        counts = counts[:POLARITY_COUNT, :POLARITY_COUNT]
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return [
        {
            "gold": CLASSES[gold_label],
            "predicted": CLASSES[predicted_label],
            "count": int(count),
            "share": round(fractions[gold_label, predicted_label], 3),
        }
        for (gold_label, predicted_label), count in np.ndenumerate(counts)
    ]
