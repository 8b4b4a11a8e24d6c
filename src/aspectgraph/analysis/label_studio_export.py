"""Write predictions as Label Studio tasks with pre-annotations, and their labelling config."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data.annotation_formats.label_studio import CATEGORY_CONTROL_NAME
from aspectgraph.data.annotation_formats.regions import Role
from aspectgraph.files import write_atomically
from aspectgraph.inference.results import Opinion
from aspectgraph.schema import POLARITIES, Span

TASKS_SUFFIX = ".json"

_TEXT_NAME = "text"  # of the task's data key, and of the config's Text element
_ROLE_CONTROL_NAME = "label"
_POLARITY_CONTROL_NAME = "polarity"
_MODEL_VERSION = "aspectgraph"
_COLOUR_BY_ROLE = {Role.TERM: "#1f77b4", Role.OPINION: "#ff7f0e", Role.EVIDENCE: "#7f7f7f"}


def get_config_path(tasks_path: Path) -> Path:
    """Return the path of the labelling config that is written beside `tasks_path`."""
    return tasks_path.with_suffix(".config.xml")


def write_label_studio_tasks(
    path: Path, row_results: Iterable[RowResult], categories: Sequence[str]
) -> None:
    """Write one task per review and per follow-up, and the config at `get_config_path(path)`.

    A task contains only the review's id and text. Offsets count code points, as Label Studio does.

    Args:
        path: The JSON file to import into Label Studio.
        row_results: The predictions.
        categories: The categories that a labeller can choose. Empty for a term model.
    """
    tasks = (
        _build_task(row.id, row.cells[column], result.opinions, has_categories=bool(categories))
        for row, result_by_column in row_results
        for column, result in result_by_column.items()
        if row.cells[column].strip()
    )
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.write("[")
        for task_index, task in enumerate(tasks):
            file.write(",\n" if task_index else "\n")
            json.dump(task, file, ensure_ascii=False)
        file.write("\n]\n")
    with write_atomically(get_config_path(path)) as temporary_path:
        temporary_path.write_text(_build_config(categories), encoding="utf-8")


def _build_config(categories: Sequence[str]) -> str:
    view = Element("View")
    labels = SubElement(view, "Labels", name=_ROLE_CONTROL_NAME, toName=_TEXT_NAME)
    for role in Role if categories else (Role.TERM, Role.OPINION):
        SubElement(labels, "Label", value=role.value, background=_COLOUR_BY_ROLE[role])
    SubElement(view, "Text", name=_TEXT_NAME, value=f"${_TEXT_NAME}")
    values_by_control = {_POLARITY_CONTROL_NAME: POLARITIES, CATEGORY_CONTROL_NAME: categories}
    for control_name, values in values_by_control.items():
        if values:
            choices = SubElement(
                view,
                "Choices",
                name=control_name,
                toName=_TEXT_NAME,
                perRegion="true",
                showInline="true",
            )
            choices.extend(Element("Choice", value=value) for value in values)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def _build_task(
    review_id: str, text: str, opinions: Sequence[Opinion], has_categories: bool
) -> dict[str, Any]:
    result_by_key = {  # opinions that share a term share its region
        json.dumps(result): result
        for opinion_index, opinion in enumerate(opinions)
        for result in _generate_results(text, opinion, f"opinion-{opinion_index}", has_categories)
    }
    return {
        "data": {"review_id": review_id, _TEXT_NAME: text},
        "predictions": [{"model_version": _MODEL_VERSION, "result": list(result_by_key.values())}],
    }


def _generate_results(
    text: str, opinion: Opinion, region_id: str, has_categories: bool
) -> Iterator[dict[str, Any]]:
    """Yield the region that carries the opinion's choices, and any term that is linked to it.

    That region is the opinion words, or else the term, or else the evidence.
    """
    term_span = _get_span(opinion.term_start, opinion.term_end)
    opinion_span = _get_span(opinion.opinion_start, opinion.opinion_end)
    role = Role.OPINION if opinion_span else Role.TERM if term_span else Role.EVIDENCE
    span = opinion_span or term_span or (opinion.start, opinion.end)
    value_by_control = {_ROLE_CONTROL_NAME: role.value, _POLARITY_CONTROL_NAME: opinion.polarity}
    if has_categories:
        value_by_control[CATEGORY_CONTROL_NAME] = opinion.aspect
    for control_name, value in value_by_control.items():
        yield _build_result(text, span, region_id, control_name, value)
    if term_span and opinion_span:
        term_id = "term-{}-{}".format(*term_span)
        yield _build_result(text, term_span, term_id, _ROLE_CONTROL_NAME, Role.TERM.value)
        yield {"type": "relation", "from_id": term_id, "to_id": region_id, "direction": "right"}


def _get_span(start: int | None, end: int | None) -> Span | None:
    return None if start is None or end is None else (start, end)


def _build_result(
    text: str, span: Span, region_id: str, control_name: str, value: str
) -> dict[str, Any]:
    result_type = "labels" if control_name == _ROLE_CONTROL_NAME else "choices"
    start, end = span
    return {
        "id": region_id,
        "from_name": control_name,
        "to_name": _TEXT_NAME,
        "type": result_type,
        "value": {"start": start, "end": end, "text": text[start:end], result_type: [value]},
    }
