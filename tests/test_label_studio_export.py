"""Writing predictions as Label Studio tasks, and training on the corrected export."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings

from aspectgraph.analysis.label_studio_export import get_config_path, write_label_studio_tasks
from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.tables import Row
from aspectgraph.errors import UserError
from aspectgraph.files import read_json
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.schema import Annotation
from aspectgraph.settings import DataSettings
from helpers import seeded, unusual_texts

TEXT = "😀果子很甜又大，快递呢，太贵，还行"
CATEGORIES = ("口感", "<大小&>", "物流", "价格", "neutral")
ANNOTATIONS = (
    Annotation("口感", "positive", term_span=(1, 3), opinion_span=(3, 5)),
    Annotation("<大小&>", "neutral", term_span=(1, 3), opinion_span=(6, 7)),
    Annotation("物流", "negative", term_span=(8, 10)),
    Annotation("价格", "negative", opinion_span=(12, 14)),
    Annotation("neutral", "positive"),
)


def build_result(text, annotations):
    """Return the prediction of `annotations`, with the last two characters as evidence."""
    opinions = []
    for category, polarity, term_span, opinion_span in annotations:
        term_start, term_end = term_span or (None, None)
        opinion_start, opinion_end = opinion_span or (None, None)
        opinions.append(
            Opinion(
                aspect=category or "",
                polarity=polarity,
                **dict.fromkeys(("confidence", "p_negative", "p_neutral", "p_positive"), 0.3),
                evidence=text[-2:],
                start=len(text) - 2,
                end=len(text),
                term_start=term_start,
                term_end=term_end,
                opinion_start=opinion_start,
                opinion_end=opinion_end,
            )
        )
    return Result(status="ok", opinions=tuple(opinions))


def write_tasks(directory, text=TEXT, annotations=ANNOTATIONS, categories=CATEGORIES):
    row = Row(line_number=2, id="007", text=text, cells={"text": text, "phone": "123"})
    row_result = RowResult(row=row, result_by_column={"text": build_result(text, annotations)})
    write_label_studio_tasks(directory / "tasks.json", [row_result], categories)
    return directory / "tasks.json"


def submit_and_load(tasks_path):
    """Submit each prediction unchanged as an annotation, and load the export's reviews."""
    tasks = [task | {"annotations": task["predictions"]} for task in read_json(tasks_path)]
    export_path = tasks_path.with_name("export.json")
    export_path.write_text(json.dumps(tasks))
    return load_corpus(export_path, DataSettings()).reviews


def test_submitted_predictions_round_trip(tmp_path):
    (review,) = submit_and_load(write_tasks(tmp_path))
    assert (review.id, review.text, review.annotations) == ("007", TEXT, ANNOTATIONS)


def test_term_model_predictions_round_trip_without_categories(tmp_path):
    annotations = tuple(annotation._replace(category=None) for annotation in ANNOTATIONS[:-1])
    (review,) = submit_and_load(write_tasks(tmp_path, annotations=annotations, categories=()))
    assert review.annotations == annotations


@settings(seeded, max_examples=25)
@given(prefix=unusual_texts)
def test_spans_round_trip_after_any_text(tmp_path_factory, prefix):
    annotations = tuple(annotation.shift_spans(len(prefix)) for annotation in ANNOTATIONS)
    tasks_path = write_tasks(tmp_path_factory.getbasetemp(), prefix + TEXT, annotations)
    (review,) = submit_and_load(tasks_path)
    assert (review.text, review.annotations) == (prefix + TEXT, annotations)


def test_results_match_config_and_count_code_points(tmp_path):
    tasks_path = write_tasks(tmp_path)
    config = ElementTree.parse(get_config_path(tasks_path))
    (task,) = read_json(tasks_path)
    assert task["data"] == {"review_id": "007", "text": TEXT}
    assert config.find("Text").attrib == {"name": "text", "value": "$text"}

    results = task["predictions"][0]["result"]
    regions = [result for result in results if result["type"] != "relation"]
    for region in regions:
        control = config.find(f"*[@name='{region['from_name']}']")
        value = region["value"]
        assert (control.tag.lower(), control.get("toName")) == (region["type"], region["to_name"])
        assert set(value[region["type"]]) <= {option.get("value") for option in control}
        assert TEXT[value["start"] : value["end"]] == value["text"]
    assert sum(region["value"]["text"] == "果子" for region in regions) == 1


def test_follow_up_review_is_separate_task(tmp_path):
    cells = {"评论": "", "追评": TEXT, "再评": "到了"}
    results = {column: Result(status="no_opinion") for column in cells}
    row = Row(line_number=2, id="1", text="", cells=cells)
    write_label_studio_tasks(tmp_path / "a.json", [RowResult(row, results)], CATEGORIES)
    assert [task["data"]["text"] for task in read_json(tmp_path / "a.json")] == [TEXT, "到了"]


def test_unsubmitted_predictions_are_not_labels(tmp_path):
    with pytest.raises(UserError, match="has no opinions"):
        load_corpus(write_tasks(tmp_path), DataSettings())
