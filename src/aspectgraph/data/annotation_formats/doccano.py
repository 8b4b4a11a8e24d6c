"""Read doccano's exports of sequence labelling projects, with or without relations."""

from pathlib import Path
from typing import Any

from aspectgraph.data.annotation_formats.json_records import convert_json_records
from aspectgraph.data.annotation_formats.records import SourceReview
from aspectgraph.data.annotation_formats.regions import (
    build_opinions,
    build_region,
    link_regions,
    parse_span,
)
from aspectgraph.data.file_readers import JsonRecord, format_cell

_ENTITY_KEYS = ("entities", "label", "labels")  # by export format and version


def is_doccano_record(record: JsonRecord) -> bool:
    """Return whether `record` lists entities with offsets."""
    return bool(_get_entities(record))


def read_doccano_records(path: Path, encoding: str) -> list[SourceReview]:
    return convert_json_records(path, encoding, _convert_record, "a doccano record")


def _get_entities(record: JsonRecord) -> list[dict[str, Any]]:
    """Return the entities as objects, also if they are `[start, end, label]` lists."""
    for key in _ENTITY_KEYS:
        match record.get(key):
            case [{"start_offset": _}, *_] as entities:
                return list(entities)
            case [[int(), int(), str()], *_] as entities:
                return [
                    {"start_offset": start, "end_offset": end, "label": label}
                    for start, end, label in entities
                ]
    return []


def _convert_record(line_number: int, record: JsonRecord) -> SourceReview:
    text = format_cell(
        record["data"] if "data" in record and "text" not in record else record["text"]
    )
    region_by_id = {
        entity.get("id", index): build_region(
            text, parse_span(entity["start_offset"], entity["end_offset"]), [entity["label"]]
        )
        for index, entity in enumerate(_get_entities(record))
    }
    relations = [
        link_regions(region_by_id, relation, [relation.get("type") or ""])
        for relation in record.get("relations") or ()
    ]
    return SourceReview(
        line_number=line_number,
        id=record.get("id"),
        text=text,
        opinions=build_opinions(text, list(region_by_id.values()), relations),
    )
