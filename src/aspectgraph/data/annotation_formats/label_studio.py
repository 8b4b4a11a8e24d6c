"""Read Label Studio's JSON export of a text project with labelled regions and relations."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aspectgraph.data.annotation_formats.json_records import convert_json_records
from aspectgraph.data.annotation_formats.records import SourceOpinion, SourceReview
from aspectgraph.data.annotation_formats.regions import (
    build_opinions,
    build_region,
    link_regions,
    parse_span,
)
from aspectgraph.data.column_names import ID_COLUMN_NAMES, TEXT_COLUMN_NAMES, find_column
from aspectgraph.data.file_readers import JsonRecord, format_cell
from aspectgraph.data.label_parsing import is_same_words
from aspectgraph.schema import Span

CATEGORY_CONTROL_NAME = "category"  # the choices of this control are never roles or polarities

_ANNOTATION_KEYS = ("annotations", "completions")  # the second is that of versions before 1.0
_ESCAPED_LINE_BREAK = "\\n"  # in the text of a region


def is_label_studio_task(record: JsonRecord) -> bool:
    has_results = any(key in record for key in (*_ANNOTATION_KEYS, "predictions"))
    return has_results and isinstance(record.get("data"), dict)


def read_label_studio_tasks(path: Path, encoding: str) -> list[SourceReview]:
    """Return one review per task. A task without a submitted annotation is unlabelled."""
    return convert_json_records(path, encoding, _convert_task, "a Label Studio task")


def _convert_task(line_number: int, task: JsonRecord) -> SourceReview:
    data = task["data"]
    text = _get_text(data)
    id_key = find_column(list(data), ID_COLUMN_NAMES)
    annotation = _select_annotation(task)
    return SourceReview(
        line_number=line_number,
        id=data[id_key] if id_key else task.get("id"),
        text=text,
        opinions=None if annotation is None else _parse_results(text, annotation["result"]),
    )


def _get_text(data: dict[str, Any]) -> str:
    text_key = find_column(list(data), TEXT_COLUMN_NAMES)
    string_keys = [key for key, value in data.items() if isinstance(value, str)]
    if not text_key and len(string_keys) != 1:
        raise ValueError(f"expected the review in data.text; found {', '.join(data)}")
    return format_cell(data[text_key or string_keys[0]])


def _select_annotation(task: JsonRecord) -> JsonRecord | None:
    """Return the ground truth or else the latest annotation, ignoring those that were skipped."""
    annotations = [
        annotation
        for key in _ANNOTATION_KEYS
        for annotation in task.get(key) or ()
        if not annotation.get("was_cancelled")
    ]
    return max(
        reversed(annotations),
        key=lambda annotation: (
            bool(annotation.get("ground_truth")),
            annotation.get("updated_at") or "",
        ),
        default=None,
    )


def _parse_results(text: str, results: Sequence[JsonRecord]) -> list[SourceOpinion]:
    """Return the opinions. Results that share an id are the labels and choices of one region."""
    results_by_id = defaultdict(list)
    for index, result in enumerate(results):
        if result["type"] in ("labels", "choices") and "start" in result["value"]:
            results_by_id[result.get("id", index)].append(result)
    spans = _convert_offsets(text, [result["value"] for result, *_ in results_by_id.values()])
    region_by_id = {}
    for (region_id, region_results), span in zip(results_by_id.items(), spans, strict=True):
        labels: list[str] = []
        categories: list[str] = []
        for result in region_results:
            is_category = result.get("from_name") == CATEGORY_CONTROL_NAME
            (categories if is_category else labels).extend(result["value"][result["type"]])
        region_by_id[region_id] = build_region(text, span, labels, categories)
    relations = [
        link_regions(region_by_id, result, result.get("labels") or ())
        for result in results
        if result["type"] == "relation"
    ]
    return build_opinions(text, list(region_by_id.values()), relations)


def _convert_offsets(text: str, values: Sequence[JsonRecord]) -> list[Span]:
    """Return the span of each region in characters.

    Current versions of Label Studio count code points, and early ones UTF-16 code units. The two
    differ after an emoji, so the regions' own `text` determines the unit.

    Raises:
        ValueError: Neither unit fits, or the regions have no `text` and the units differ.
    """
    code_point_spans = [parse_span(value["start"], value["end"]) for value in values]
    code_units = text.encode("utf-16-le")

    def count_characters(code_unit_count: int) -> int:
        return len(code_units[: 2 * code_unit_count].decode("utf-16-le", "replace"))

    code_unit_spans = [
        (count_characters(start), count_characters(end)) for start, end in code_point_spans
    ]
    matching_spans = [
        spans
        for spans in (code_point_spans, code_unit_spans)
        if all(_is_region_at(text, value, span) for value, span in zip(values, spans, strict=True))
    ]
    if not matching_spans:
        value = next(
            value
            for value, span in zip(values, code_point_spans, strict=True)
            if not _is_region_at(text, value, span)
        )
        raise ValueError(
            f"the offsets {value['start']} to {value['end']} do not select the region "
            f"{value.get('text', '')!r} in a text of {len(text)} characters"
        )
    if matching_spans[0] != matching_spans[-1] and not any("text" in value for value in values):
        raise ValueError(
            "the regions have no text, so their offsets after an emoji are ambiguous: "
            'set saveTextResult="yes" in the labelling config'
        )
    return matching_spans[0]


def _is_region_at(text: str, value: JsonRecord, span: Span) -> bool:
    words = text[slice(*span)]
    expected_words = format_cell(value.get("text", words))
    return span[1] <= len(text) and is_same_words(
        words.replace(_ESCAPED_LINE_BREAK, ""), expected_words.replace(_ESCAPED_LINE_BREAK, "")
    )
