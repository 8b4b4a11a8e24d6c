"""The properties of a Task, and the part of it that each model performs."""

import pytest

from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.task import Task

CATEGORIES = ("taste", "delivery")
CATEGORY_POLARITY_TASK = Task(
    categories=CATEGORIES, detects_categories=False, extracts_opinions=False
)
CATEGORY_TASK = Task.for_categories(CATEGORIES)
TUPLE_TASK = Task.for_categories(CATEGORIES, extracts_opinions=True)
TERM_TASK = Task.for_terms()
TERM_EXTRACTION_TASK = Task.for_terms(extracts_opinions=True)


@pytest.mark.parametrize(
    ("task", "has_categories", "has_spans", "requires_aspects"),
    [
        (CATEGORY_POLARITY_TASK, True, False, True),
        (CATEGORY_TASK, True, False, False),
        (TUPLE_TASK, True, True, False),
        (TERM_TASK, False, True, True),
        (TERM_EXTRACTION_TASK, False, True, False),
    ],
)
def test_task_derives_properties_from_fields(task, has_categories, has_spans, requires_aspects):
    assert task.has_categories == has_categories
    assert task.has_spans == has_spans
    assert task.requires_aspects == requires_aspects


def test_task_without_categories_is_term_task():
    assert Task.for_categories([]) == TERM_TASK


@pytest.mark.parametrize(
    ("model_name", "corpus_task", "expected_task"),
    [
        ("rbg", TUPLE_TASK, TUPLE_TASK),
        ("rbg", TERM_TASK, TERM_TASK),
        ("tfidf", TUPLE_TASK, CATEGORY_TASK),
        ("tfidf", TERM_EXTRACTION_TASK, TERM_TASK),
        ("atae-lstm", TUPLE_TASK, CATEGORY_POLARITY_TASK),
        ("ian", TUPLE_TASK, CATEGORY_POLARITY_TASK),
        ("aen", TUPLE_TASK, CATEGORY_POLARITY_TASK),
        ("bert-lstm", TUPLE_TASK, CATEGORY_POLARITY_TASK),
    ],
)
def test_network_narrows_task_to_what_head_supports(
    settings, model_name, corpus_task, expected_task
):
    settings = settings.apply_overrides({"model.name": model_name})

    network = Network(Encoder(settings.encoder), settings, corpus_task, tag_count=0)

    assert network.task == expected_task
