"""The Python API on a category model, and the selection of evidence clauses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis.table_prediction import predict_table
from aspectgraph.cli.console_table import print_results
from aspectgraph.data.tables import Table
from aspectgraph.inference.evidence import find_attended_clauses
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.inference.results import MAX_CHARACTERS, Result
from aspectgraph.text.clauses import split_clauses
from helpers import seeded, unusual_texts

REVIEW = "果子很甜，就是快递太慢"


def assert_same_predictions(result, expected_result):
    """Compare the aspects, polarities and confidences, but not the evidence."""
    for opinion, expected in zip(result.opinions, expected_result.opinions, strict=True):
        assert (opinion.aspect, opinion.polarity) == (expected.aspect, expected.polarity)
        assert opinion.confidence == pytest.approx(expected.confidence, abs=1e-3)


def test_predict_returns_polarity_and_evidence_per_aspect(analyzer):
    (result,) = analyzer.predict([REVIEW])

    actual = {opinion.aspect: (opinion.polarity, opinion.evidence) for opinion in result.opinions}
    assert actual == {"口感": ("positive", "果子很甜"), "物流": ("negative", "就是快递太慢")}


def test_predict_with_aspects_selects_opinions_and_lists_unmentioned_aspects(analyzer):
    (detected,) = analyzer.predict([REVIEW])
    taste, delivery = detected.opinions

    (requested,) = analyzer.predict([REVIEW], aspects=["物流", "包装", "口感"])

    assert requested == Result(
        status="ok", opinions=(delivery, taste), unmentioned_aspects=("包装",)
    )


def test_predict_returns_not_mentioned_if_no_requested_aspect_is_mentioned(analyzer):
    results = analyzer.predict(["快递太慢", ""], aspects=["口感", "包装"])

    assert results == [
        Result(status="not_mentioned", unmentioned_aspects=("口感", "包装")),
        Result(status="no_opinion"),
    ]


def test_assume_mentioned_classifies_every_requested_aspect(analyzer):
    (detected,) = analyzer.predict([REVIEW])

    (requested,) = analyzer.predict([REVIEW], aspects=["包装", "物流"], assume_mentioned=True)

    assert [opinion.aspect for opinion in requested.opinions] == ["包装", "物流"]
    assert requested.opinions[1] in detected.opinions
    assert requested.unmentioned_aspects == ()


def test_assume_mentioned_requires_aspects(analyzer):
    with pytest.raises(UserError, match="requires aspects"):
        analyzer.predict([REVIEW], assume_mentioned=True)


@pytest.mark.parametrize("convert", [pd.Series, pd.Index, np.array, iter, dict.fromkeys])
def test_predict_accepts_any_iterable_of_aspects(analyzer, convert):
    aspects = ["物流", "包装", "物流"]

    (result,) = analyzer.predict([REVIEW], convert(aspects))

    assert [opinion.aspect for opinion in result.opinions] == ["物流"]
    assert repr(result.unmentioned_aspects) == "('包装',)"


@pytest.mark.parametrize("aspects", [5, [None], pd.DataFrame({"物流": ["口感"]})])
def test_predict_rejects_aspects_that_are_not_strings(analyzer, aspects):
    with pytest.raises(UserError, match="string"):
        analyzer.predict([REVIEW], aspects)


def test_print_results_shows_unmentioned_aspect_without_polarity(analyzer, capsys):
    prediction = predict_table(analyzer, Table.from_texts(["快递太慢"]), ["包装"])

    print_results(prediction.row_results, show_pairs=False)

    _header, _separator, *rows = filter(None, map(str.split, capsys.readouterr().out.splitlines()))
    assert rows == [["0", "包装", "not_mentioned"]]


def test_p_aspect_of_category_model_is_its_mention_probability(analyzer):
    calibration = analyzer.metadata.calibration
    logits = analyzer.predict_logits([PredictionRequest(text=REVIEW)])
    (expected_probabilities,) = calibration.compute_probabilities(logits).mention

    (result,) = analyzer.predict([REVIEW], aspects=analyzer.aspects, assume_mentioned=True)

    probabilities = [opinion.p_aspect for opinion in result.opinions]
    assert probabilities == pytest.approx(expected_probabilities.tolist(), abs=1e-4)
    assert {
        opinion.aspect
        for opinion in result.opinions
        if opinion.p_aspect >= calibration.mention_threshold
    } == {"口感", "物流"}


def test_predict_rejects_unknown_aspect(analyzer):
    with pytest.raises(UserError, match=r"no aspect '快递'; it has .*物流"):
        analyzer.predict([REVIEW], aspects=["快递"])


@seeded
@given(unusual_texts)
def test_predict_returns_exact_evidence_and_valid_probabilities_for_any_text(analyzer, text):
    (result,) = analyzer.predict([text], aspects=analyzer.aspects, assume_mentioned=True)

    for opinion in result.opinions:
        assert opinion.evidence == text[opinion.start : opinion.end]
        assert opinion.evidence == opinion.evidence.strip()
        assert opinion.evidence != ""
        total_probability = opinion.p_negative + opinion.p_neutral + opinion.p_positive
        assert total_probability == pytest.approx(1, abs=1e-3)
        assert opinion.confidence == getattr(opinion, f"p_{opinion.polarity}")
        assert 0 <= opinion.p_aspect <= 1


@pytest.mark.parametrize(
    ("text", "expected_clauses"),
    [
        ("甜！！ 才3.5元…快\r\n好,ok.嗯～", ["甜", "才3.5元", "快", "好", "ok", "嗯"]),
        (" 。。 ", ["。。"]),
        (" \n", []),
    ],
)
def test_split_clauses_splits_at_punctuation(text, expected_clauses):
    assert [text[start:end] for start, end in split_clauses(text)] == expected_clauses


def test_find_attended_clauses_selects_clause_with_most_attention():
    clause_spans = split_clauses("甜，太慢")
    token_offsets = np.array([(0, 0), (0, 1), (1, 2), (2, 3), (3, 4), (4, 4)])
    attention = np.array(
        [
            [0.6, 0.1, 0, 0.1, 0.1, 0.1],  # the start token is ignored
            [0, 0.2, 0.3, 0.4, 0, 0.1],  # the comma counts with the first clause
        ]
    )

    assert find_attended_clauses(clause_spans, token_offsets, attention) == [(2, 4), (0, 1)]


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param("果子很甜，就是快遞太慢，ok", id="traditional"),
        pytest.param("果子很甜，就是快递太慢，ＯＫ", id="full-width"),
        pytest.param("\ufeff果子很甜，就是快递太慢，OK\u200b", id="uppercase and invisible"),
    ],
)
def test_predict_normalizes_character_variants(analyzer, variant):
    expected, actual = analyzer.predict(
        [f"{REVIEW}，ok", variant], aspects=analyzer.aspects, assume_mentioned=True
    )

    assert_same_predictions(actual, expected)


@pytest.mark.parametrize("separator", ["。", "，"])  # only whole sentences can be trimmed
def test_predict_does_not_truncate_long_review(analyzer, separator):
    text = f"今天下午我和同事一起去门口{separator}" * 200 + "😀(╯°□°)╯★★★🦕，就是快递太慢"

    (result,) = analyzer.predict([text], aspects=["物流"], assume_mentioned=True)

    (opinion,) = result.opinions
    assert (opinion.evidence, opinion.end) == ("就是快递太慢", len(text))


def test_predict_returns_one_result_per_blank_or_overlong_review(analyzer):
    blank_texts = ["", " \n", "\u200b", None]
    overlong_text = "甜" * (MAX_CHARACTERS + 1)
    texts = pd.Series([*blank_texts, overlong_text, "NA", "NA好", "甜\ud83d"], dtype=object)

    results = analyzer.predict(texts, aspects=["口感"], assume_mentioned=True)

    *blank_results, overlong_result, na_result, na_prefix_result, lone_surrogate_result = results
    assert blank_results == [Result(status="no_opinion")] * len(blank_texts)
    assert overlong_result == Result(status="refused")
    assert na_result == Result(status="no_opinion")
    assert na_prefix_result.opinions[0].evidence == "NA好"
    assert lone_surrogate_result.status == "ok"


def test_predict_accepts_empty_input(analyzer):
    assert analyzer.predict([]) == []
    assert analyzer.predict([""]) == [Result(status="no_opinion")]


def test_predict_does_not_depend_on_batch(analyzer, citrus):
    texts = citrus.texts[:40]

    for text, batched_result in zip(texts, analyzer.predict(texts), strict=True):
        (single_result,) = analyzer.predict([text])
        assert_same_predictions(single_result, batched_result)


def test_stream_consumes_one_chunk_at_a_time(analyzer):
    text_count, chunk_size = 5000, 1000
    texts = iter([REVIEW] * text_count)

    next(analyzer.stream(texts))

    assert len(list(texts)) == text_count - chunk_size


@pytest.mark.parametrize("texts", [REVIEW, [5], [[REVIEW]], pd.DataFrame({"text": [REVIEW]})])
def test_predict_rejects_anything_but_list_of_strings(analyzer, texts):
    with pytest.raises(UserError):
        analyzer.predict(texts)


def test_analyzer_rejects_changed_tagger_files(analyzer):
    metadata = replace(analyzer.metadata, tagger_digests={"tokenizer": "0", "tagger": "0"})

    with pytest.raises(UserError, match="differ from those used to train the model"):
        Analyzer(metadata, analyzer.engine)


def test_predict_table_accepts_dataframe(analyzer):
    frame = pd.DataFrame({"id": [7, 8], "comment_body": [REVIEW, None], "shop": ["甲", "乙"]})

    prediction = predict_table(analyzer, Table.from_dataframe(frame, text_column="comment_body"))

    rows, column_results = zip(*prediction.row_results, strict=True)
    results = [result_by_column["comment_body"] for result_by_column in column_results]
    assert prediction.row_count == 2
    assert [(row.id, row.cells["shop"]) for row in rows] == [("7", "甲"), ("8", "乙")]
    assert [result.status for result in results] == ["ok", "no_opinion"]
    assert results == analyzer.predict(frame.comment_body)
