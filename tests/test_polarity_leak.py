"""The polarity leak measurement, on stub models whose errors are known."""

from types import SimpleNamespace

import pytest

from aspectgraph.evaluation.polarity_leak import (
    ProbeClause,
    has_only_polarity,
    measure_polarity_leak,
    parse_probe_clauses,
)
from aspectgraph.inference.results import Result

CLAUSES = parse_probe_clauses({"口感": [["很甜", "多汁"], ["太酸"]], "物流": [["很快"], ["太慢"]]})
CLAUSE_BY_TEXT = {clause.text: clause for clause in CLAUSES}
# 很甜 and 多汁 each pair with 太慢, and 太酸 with 很快, in both orders.
PAIR_COUNT = 6


def build_result(clauses):
    opinions = [
        SimpleNamespace(aspect=clause.category, polarity=clause.polarity) for clause in clauses
    ]
    return Result(status="ok" if opinions else "no_opinion", opinions=tuple(opinions))


def measure_stub_model(transform_clauses):
    """Measure a model that predicts `transform_clauses` of each text's gold clauses."""

    def predict_results(texts):
        return [
            build_result(transform_clauses([CLAUSE_BY_TEXT[part] for part in text.split("，")]))
            for text in texts
        ]

    return measure_polarity_leak(predict_results, CLAUSES)


def test_parse_probe_clauses_reads_positive_then_negative_texts():
    assert parse_probe_clauses({"口感": [["很甜"], ["太酸"]]}) == [
        ProbeClause(text="很甜", category="口感", polarity="positive"),
        ProbeClause(text="太酸", category="口感", polarity="negative"),
    ]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["很甜"], True),
        (["很甜", "多汁", "太慢"], True),
        (["很甜", "太酸"], False),
        (["很快"], False),
        ([], False),
    ],
)
def test_has_only_polarity_requires_category_without_other_polarity(texts, expected):
    result = build_result(map(CLAUSE_BY_TEXT.get, texts))

    assert has_only_polarity(result, "口感", "positive") == expected


@pytest.mark.parametrize(
    ("transform_clauses", "expected_wrong_count", "expected_percent"),
    [
        pytest.param(list, 0, 0, id="correct"),
        pytest.param(
            lambda clauses: [clause._replace(polarity=clauses[0].polarity) for clause in clauses],
            6,
            100,
            id="copies the first polarity",
        ),
        pytest.param(
            lambda clauses: clauses[:1] if clauses[0].text == "太慢" else clauses,
            2,
            33.33,
            id="omits the category after one clause",
        ),
    ],
)
def test_measure_polarity_leak_counts_wrong_pairs(
    transform_clauses, expected_wrong_count, expected_percent
):
    assert measure_stub_model(transform_clauses) == {
        "clauses": len(CLAUSES),
        "correct_clauses": len(CLAUSES),
        "pairs": PAIR_COUNT,
        "wrong_pairs": expected_wrong_count,
        "wrong_percent": expected_percent,
    }


def test_measure_polarity_leak_excludes_clause_that_is_wrong_on_its_own():
    scores = measure_stub_model(lambda clauses: [item for item in clauses if item.text != "太慢"])

    assert (scores["correct_clauses"], scores["pairs"], scores["wrong_pairs"]) == (4, 2, 0)


def test_measure_polarity_leak_has_no_percentage_without_pairs():
    scores = measure_stub_model(lambda _: [])

    assert (scores["pairs"], scores["wrong_percent"]) == (0, None)
