"""A model that classifies terms but does not extract them, through every interface."""

import json
from itertools import permutations, product

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import assume, given
from hypothesis import strategies as st

from aspectgraph import Analyzer, UserError
from aspectgraph.inference.results import MAX_TERMS
from aspectgraph.schema import is_chinese
from aspectgraph.server.app import create_app
from aspectgraph.settings import Settings
from aspectgraph.text.screening import HAN_SCRIPT, detect_script
from aspectgraph.training.pipeline import train_model
from helpers import TINY_STUDENT_OPTIONS, seeded, unusual_texts

TERMS = ["果子", "快递", "包装", "客服"]
POLARITY_BY_PREDICATE = {"很好": "positive", "太差": "negative"}
REVIEW = "果子很好，快递太差"
REPEATED_TERM_REVIEW = "快递很好，包装很好，快递太差"


def generate_labelled_rows():
    """Yield a row per term of every review that has two or three clauses."""
    for clause_count in (2, 3):
        term_sequences = permutations(TERMS, clause_count)
        predicate_sequences = product(POLARITY_BY_PREDICATE, repeat=clause_count)
        for terms, predicates in product(term_sequences, predicate_sequences):
            clauses = list(zip(terms, predicates, strict=True))
            text = "，".join(term + predicate for term, predicate in clauses)
            for term, predicate in clauses:
                yield {"text": text, "term": term, "polarity": POLARITY_BY_PREDICATE[predicate]}


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("term_data") / "terms.csv"
    pd.DataFrame(generate_labelled_rows()).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def term_model_directory(tmp_path_factory, settings, data_path):
    directory = tmp_path_factory.mktemp("terms") / "model"
    overrides = {
        "data.source": str(data_path),
        "data.task": "term",
        "model.gru_span": 32,
        "train.epochs": 8,
        "train.learning_rate": 0.01,
    }
    train_model(settings.apply_overrides(overrides), directory)
    return directory


@pytest.fixture(scope="module")
def term_analyzer(term_model_directory):
    return Analyzer.load(term_model_directory)


def summarize_opinions(result):
    return [(opinion.aspect, opinion.term_start, opinion.polarity) for opinion in result.opinions]


def test_predict_accepts_terms_as_strings_spans_or_aspects(term_analyzer):
    (result,) = term_analyzer.predict([REVIEW], terms=[["快递", "果子"]])

    assert summarize_opinions(result) == [("快递", 5, "negative"), ("果子", 0, "positive")]
    assert term_analyzer.predict([REVIEW], terms=[[(5, 7), [0, 2]]]) == [result]
    assert term_analyzer.predict([REVIEW], aspects=["快遞", "客服", "果子"]) == [result]
    assert all(opinion.p_neutral == 0 for opinion in result.opinions)  # not in the training data
    assert [opinion.p_aspect for opinion in result.opinions] == [None, None]


def test_predict_classifies_each_occurrence_of_term(term_analyzer):
    results = term_analyzer.predict([REPEATED_TERM_REVIEW, "果子很好", None], aspects=["快递"])

    assert summarize_opinions(results[0]) == [("快递", 0, "positive"), ("快递", 10, "negative")]
    assert [result.status for result in results] == ["ok", "no_opinion", "no_opinion"]


def test_predict_classifies_term_after_first_window(term_analyzer):
    prefix = "今天下午我和同事一起去门口。" * 20
    texts = [prefix + "果子很好，快递太差", prefix + "果子太差，快递很好"]

    negative_result, positive_result = term_analyzer.predict(texts, aspects=["快递"])

    (negative_opinion,) = negative_result.opinions
    (positive_opinion,) = positive_result.opinions
    assert negative_opinion.term_start == texts[0].index("快递")
    assert negative_opinion.evidence == "快递太差"
    assert positive_opinion.evidence == "快递很好"
    assert positive_opinion.p_positive > negative_opinion.p_positive


def test_predict_matches_aspects_only_as_whole_words(term_analyzer):
    texts = ["很好 nice service, 15G entrée"]

    (partial_result,) = term_analyzer.predict(texts, aspects=["ice", "5G", "entr"])
    (whole_result,) = term_analyzer.predict(texts, aspects=["service"])

    assert (partial_result.status, whole_result.status) == ("no_opinion", "ok")


def test_predict_accepts_term_that_is_part_of_word(term_analyzer):
    (result,) = term_analyzer.predict(["Nice 很好"], terms=[["nic"]])

    assert [opinion.aspect for opinion in result.opinions] == ["Nic"]


@seeded
@given(unusual_texts, st.data())
def test_predict_classifies_any_span_of_any_text(term_analyzer, suffix, data):
    text = f"好{suffix}"
    assume(detect_script(text) == HAN_SCRIPT)  # any other text is refused
    indices = st.sampled_from([index for index in range(len(text)) if not text[index].isspace()])
    index_pairs = data.draw(st.lists(st.tuples(indices, indices)))
    spans = [(min(pair), max(pair) + 1) for pair in index_pairs]

    (result,) = term_analyzer.predict([text], terms=[spans])

    unique_spans = list(dict.fromkeys(spans))
    assert [(opinion.term_start, opinion.term_end) for opinion in result.opinions] == unique_spans
    for opinion in result.opinions:
        assert opinion.aspect == text[opinion.term_start : opinion.term_end]
        assert opinion.p_negative + opinion.p_positive == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({}, "cannot extract them"),
        ({"terms": ["快递"]}, "a list for each review"),
        ({"terms": []}, "a list for each review"),
        ({"terms": [[], []]}, "more lists"),
        ({"terms": [["客服"]]}, "'客服' is not in review 0"),
        ({"terms": [[""]]}, "'' is not in review 0"),
        ({"terms": [[(5, 99)]]}, "covers no text"),
        ({"terms": [(5, 7)]}, "a term must be a string or"),
        ({"aspects": [(5, 7)]}, "pass offsets in terms"),
    ],
)
def test_predict_rejects_invalid_terms(term_analyzer, arguments, expected_message):
    with pytest.raises(UserError, match=expected_message):
        term_analyzer.predict([REVIEW], **arguments)


def test_predict_refuses_only_review_with_too_many_terms(term_analyzer):
    texts = ["快递" * (MAX_TERMS + 1), "快递" * MAX_TERMS]

    over_limit, at_limit = term_analyzer.predict(texts, aspects=["快递"])

    assert (over_limit.status, len(over_limit.opinions)) == ("refused", 0)
    assert (at_limit.status, len(at_limit.opinions)) == ("ok", MAX_TERMS)


@pytest.mark.parametrize(("text", "expected_name"), [("很 good", "chinese"), ("good", "roberta")])
def test_resolve_encoder_selects_by_language_unless_name_is_set(text, expected_name, settings):
    assert expected_name in Settings().resolve_encoder(is_chinese([text])).encoder.name
    assert settings.resolve_encoder(is_chinese([text])) == settings


def test_category_model_rejects_terms(analyzer):
    with pytest.raises(UserError, match="categories, not terms"):
        analyzer.predict([REVIEW], terms=[["快递"]])


def test_predict_command_accepts_terms_as_strings_and_spans(run_cli, term_model_directory):
    output = run_cli(f"predict -m {term_model_directory} --text {REVIEW} --term 果子 --term 5:7")

    rows = [line.split() for line in output.splitlines() if " 0 " in line]  # 0 is the review's id
    aspects_and_polarities = [(aspect, polarity) for _, aspect, polarity, *_ in rows]
    assert aspects_and_polarities == [("果子", "positive"), ("快递", "negative")]


def test_predict_command_requires_terms(run_cli, term_model_directory):
    error = run_cli(f"predict -m {term_model_directory} --text {REVIEW}", expect_error=True)

    assert "--term" in error


def test_report_command_rejects_term_model(run_cli, term_model_directory, data_path):
    error = run_cli(f"report {data_path} -m {term_model_directory} -o out.html", expect_error=True)

    assert "requires a model that detects aspects" in error


def test_predict_command_classifies_term_of_each_row(run_cli, term_model_directory, term_analyzer):
    input_rows = [
        {"text": REPEATED_TERM_REVIEW, "term": "", "start": 10, "end": 12},
        {"text": REVIEW, "term": "果子", "start": "", "end": ""},
        {"text": REPEATED_TERM_REVIEW, "term": "包装", "start": "", "end": ""},
        {"text": "好", "term": "", "start": "", "end": ""},
    ]
    pd.DataFrame(input_rows).to_csv("in.csv", index=False)

    run_cli(f"predict in.csv -m {term_model_directory} -o out.xlsx")

    table = pd.read_excel("out.xlsx", engine="openpyxl")
    assert list(table.status) == ["ok", "ok", "ok", "no_opinion"]

    # Rows 0 and 2 have the same text, so their terms are classified in one graph.
    (joint_result,) = term_analyzer.predict([REPEATED_TERM_REVIEW], terms=[[(10, 12), "包装"]])
    expected_probabilities = [opinion.p_positive for opinion in joint_result.opinions]
    assert list(table.p_positive[[0, 2]]) == pytest.approx(expected_probabilities, abs=2e-4)

    # The output is valid labelled data.
    metrics = json.loads(run_cli(f"evaluate out.xlsx -m {term_model_directory}"))
    assert metrics["polarity"]["accuracy"] == 100


def test_evaluate_command_scores_only_polarity(run_cli, term_model_directory, data_path):
    metrics = json.loads(run_cli(f"evaluate {data_path} -m {term_model_directory}"))

    assert metrics["polarity"]["macro_f1"] > 95
    assert metrics["polarity"]["neutral_f1"] is None
    assert set(metrics["focus"].values()) == {None}
    assert metrics["detection"]["f1"] is None
    assert metrics["official_f1"] is None


def test_server_accepts_valid_terms_and_rejects_missing_term(term_analyzer):
    with TestClient(create_app(term_analyzer)) as client:
        response = client.post("/predict", json={"texts": [REVIEW], "terms": [["果子", [5, 7]]]})
        error_response = client.post("/predict", json={"texts": [REVIEW], "terms": [["客服"]]})

    opinions = response.json()["results"][0]["opinions"]
    assert [opinion["polarity"] for opinion in opinions] == ["positive", "negative"]
    assert error_response.status_code == 422
    assert "客服" in error_response.text


def test_english_model_has_no_part_of_speech_weights(settings, tmp_path):
    # A .seg record has three lines: the text with a placeholder, the term, and -1, 0 or 1.
    records = [f"the $T$ was {index}\ntea\n{index % 3 - 1}\n" for index in range(30)]
    source_path = tmp_path / "english.seg"
    source_path.write_text("".join(records))
    overrides = {"data.source": str(source_path), "data.task": "auto"}

    train_model(settings.apply_overrides(overrides), tmp_path / "model")

    (head,) = Analyzer.load(tmp_path / "model", "float32").engine.network.heads
    assert head.tag_projection is None


def test_term_model_can_be_distilled_and_exported(run_cli, term_model_directory, data_path):
    options = f"{TINY_STUDENT_OPTIONS} -S train.epochs=12"

    run_cli(f"distill {data_path} -m {term_model_directory} -o student {options}")
    run_cli("export -m student -o exported")

    (result,) = Analyzer.load("exported").predict([REVIEW], terms=[["果子", "快递"]])
    assert summarize_opinions(result) == [("果子", 0, "positive"), ("快递", 5, "negative")]
