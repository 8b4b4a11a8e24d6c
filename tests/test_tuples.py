"""Models that extract terms and opinion words, through every interface."""

import json
import random
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given

from aspectgraph import Analyzer
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.inference.onnx_engine import OnnxEngine
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.schema import Annotation
from aspectgraph.server.app import create_app
from aspectgraph.settings import DataSettings
from aspectgraph.text.windows import TrainingLengths
from aspectgraph.training.pipeline import train_model
from helpers import TINY_STUDENT_OPTIONS, TINY_WINDOW_SIZE, seeded, unusual_texts


class Labels(NamedTuple):
    """The text fields of one opinion. A missing field is empty."""

    term: str = ""
    opinion: str = ""
    aspect: str = ""
    polarity: str = ""


LABELS_BY_CLAUSE = {
    "果子很甜": Labels(term="果子", opinion="很甜", aspect="口感", polarity="positive"),
    "果子太酸": Labels(term="果子", opinion="太酸", aspect="口感", polarity="negative"),
    "就是快递太慢": Labels(term="快递", opinion="太慢", aspect="物流", polarity="negative"),
    "发货很快": Labels(term="发货", opinion="很快", aspect="物流", polarity="positive"),
    "太慢了这发货": Labels(term="发货", opinion="太慢", aspect="物流", polarity="negative"),
    "挺便宜的": Labels(opinion="挺便宜", aspect="价格", polarity="positive"),
    "今天到的": Labels(),
}
REVIEW = "果子很甜，就是快递太慢，挺便宜的"
REVIEW_LABELS = [LABELS_BY_CLAUSE[clause] for clause in REVIEW.split("，")]
TRAINING_REVIEW_COUNT = 400


def generate_labelled_frame():
    """Return reviews that consist of random clauses, with one row per clause."""
    generator = random.Random(0)
    rows = []
    for review_id in range(TRAINING_REVIEW_COUNT):
        text, clause_rows = "", []
        for clause in generator.choices(list(LABELS_BY_CLAUSE), k=generator.randint(1, 9)):
            labels = LABELS_BY_CLAUSE[clause]
            row = labels._asdict()
            if labels.term:
                row["start"] = len(text) + clause.index(labels.term)
                row["end"] = row["start"] + len(labels.term)
            if labels.opinion:
                row["opinion_start"] = len(text) + clause.index(labels.opinion)
                row["opinion_end"] = row["opinion_start"] + len(labels.opinion)
            clause_rows.append(row)
            text += clause + generator.choice("，，。")
        text = text.rstrip("，。")
        rows += [{"id": review_id, "text": text, **row} for row in clause_rows]
    return pd.DataFrame(rows)


def train_extraction_model(settings, data_path, member_count):
    """Train a model in a directory beside `data_path`, and return that directory."""
    overrides = {
        "data.source": str(data_path),
        "data.task": "auto",
        "model.members": member_count,
        "model.width": 32,
        "train.epochs": 10,
        "train.learning_rate": 0.02,
    }
    output_directory = data_path.with_name("model")
    train_model(settings.apply_overrides(overrides), output_directory)
    return output_directory


def get_labels(result):
    return [
        Labels(
            term=opinion.term or "",
            opinion=opinion.opinion or "",
            aspect=opinion.aspect,
            polarity=opinion.polarity,
        )
        for opinion in result.opinions
    ]


@pytest.fixture(scope="module")
def tuple_data_path(tmp_path_factory):
    """Data with terms, opinion words, categories and polarities."""
    path = tmp_path_factory.mktemp("tuples") / "tuples.csv"
    generate_labelled_frame().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def term_data_path(tmp_path_factory):
    """The same reviews, with only terms and their polarities."""
    path = tmp_path_factory.mktemp("extracted_terms") / "terms.csv"
    frame = generate_labelled_frame()
    frame.loc[frame.term == "", "polarity"] = ""
    frame[["id", "text", "term", "start", "end", "polarity"]].to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def tuple_model_directory(settings, tuple_data_path):
    return train_extraction_model(settings, tuple_data_path, member_count=2)


@pytest.fixture(scope="module")
def term_model_directory(settings, term_data_path):
    return train_extraction_model(settings, term_data_path, member_count=1)


@pytest.fixture(scope="module")
def tuple_analyzer(tuple_model_directory):
    return Analyzer.load(tuple_model_directory)


@pytest.fixture(scope="module")
def float32_tuple_analyzer(tuple_model_directory):
    return Analyzer.load(tuple_model_directory, "float32")


def test_predict_extracts_term_opinion_words_category_and_polarity(tuple_analyzer):
    (result,) = tuple_analyzer.predict([REVIEW])

    assert get_labels(result) == REVIEW_LABELS
    term_spans = [(opinion.term_start, opinion.term_end) for opinion in result.opinions]
    assert term_spans == [(0, 2), (7, 9), (None, None)]
    opinion_spans = [(opinion.opinion_start, opinion.opinion_end) for opinion in result.opinions]
    assert opinion_spans == [(2, 4), (9, 11), (12, 15)]
    assert [opinion.evidence for opinion in result.opinions] == REVIEW.split("，")


def test_predict_keeps_opposite_opinions_on_one_aspect_separate(tuple_analyzer):
    text = "发货很快，果子很甜，太慢了这发货"
    fast_delivery, sweet_taste, slow_delivery = map(LABELS_BY_CLAUSE.get, text.split("，"))

    (detected,) = tuple_analyzer.predict([text])
    (requested,) = tuple_analyzer.predict([text], aspects=["物流", "价格"], assume_mentioned=True)

    assert get_labels(detected) == [fast_delivery, sweet_taste, slow_delivery]
    *delivery_labels, price = get_labels(requested)
    assert delivery_labels == [fast_delivery, slow_delivery]
    assert (price.term, price.opinion, price.aspect) == ("", "", "价格")


@pytest.mark.parametrize("prefix", ["", "今天到的。", "今天到的！\n今天到的，今天到的。 "])
@pytest.mark.parametrize("suffix", ["", "。"])
def test_leading_sentence_and_final_full_stop_only_shift_offsets(tuple_analyzer, prefix, suffix):
    offset_fields = ["start", "end", "term_start", "term_end", "opinion_start", "opinion_end"]
    (original,) = tuple_analyzer.predict([REVIEW])

    (result,) = tuple_analyzer.predict([prefix + REVIEW + suffix])

    assert get_labels(result) == REVIEW_LABELS
    for opinion, original_opinion in zip(result.opinions, original.opinions, strict=True):
        shifted_offsets = {
            field: offset + len(prefix)
            for field in offset_fields
            if (offset := getattr(original_opinion, field)) is not None
        }
        assert opinion == replace(original_opinion, **shifted_offsets)


def test_p_aspect_is_high_for_correct_opinions_and_low_for_absent_category(tuple_analyzer):
    (result,) = tuple_analyzer.predict(
        ["果子很甜，发货很快"], aspects=["口感", "物流", "价格"], assume_mentioned=True
    )

    taste, delivery, price = result.opinions
    assert 0.5 < taste.p_aspect <= 1
    assert 0.5 < delivery.p_aspect <= 1
    assert 0 <= price.p_aspect < 0.5


def test_predict_writes_p_aspect_after_span_columns(run_cli, tuple_model_directory, tuple_analyzer):
    run_cli(f"predict --text {REVIEW} -m {tuple_model_directory} -o out.csv")

    table = pd.read_csv("out.csv")
    (result,) = tuple_analyzer.predict([REVIEW])
    assert list(table.columns[-4:]) == ["opinion_end", "p_aspect", "status", "text"]
    assert list(table.p_aspect) == [opinion.p_aspect for opinion in result.opinions]


def test_metadata_records_training_lengths(tuple_analyzer):
    lengths = tuple_analyzer.metadata.training_lengths

    assert lengths.max_token_count == generate_labelled_frame().text.str.len().max()
    assert lengths.usual_token_count < lengths.max_token_count


def test_preprocess_splits_only_review_longer_than_training_maximum(tuple_analyzer):
    lengths = TrainingLengths(usual_token_count=20, max_token_count=40)
    metadata = replace(tuple_analyzer.metadata, training_lengths=lengths)
    requests = [PredictionRequest(text="甜" * 40), PredictionRequest(text="甜" * 41)]

    at_limit, over_limit = Analyzer(metadata, tuple_analyzer.engine).preprocess_requests(requests)

    # Every window also has a start and an end token.
    assert at_limit.tokens.window_lengths == [42]
    assert over_limit.tokens.window_lengths == [22, 22, 3]


def test_predict_extracts_opinions_across_windows_and_graph_segments(tuple_analyzer):
    repeat_count = 40
    text = "。".join([REVIEW] * repeat_count)
    assert len(text) > 10 * TINY_WINDOW_SIZE

    (result,) = tuple_analyzer.predict([text])

    assert get_labels(result) == REVIEW_LABELS * repeat_count


@seeded
@given(prefix=unusual_texts, suffix=unusual_texts)
def test_predict_returns_exact_spans_independent_of_engine_and_batch(
    tuple_analyzer, float32_tuple_analyzer, prefix, suffix
):
    assert isinstance(tuple_analyzer.engine, OnnxEngine)
    text = f"{prefix}。{REVIEW}。{suffix}"

    (result,) = tuple_analyzer.predict([text])
    _, batched_result, _, _ = float32_tuple_analyzer.predict([suffix, text, "", REVIEW * 9])

    for opinion in result.opinions:
        term_text = text[opinion.term_start or 0 : opinion.term_end or 0]
        opinion_text = text[opinion.opinion_start or 0 : opinion.opinion_end or 0]
        assert (opinion.term or "") == term_text
        assert (opinion.opinion or "") == opinion_text
        assert opinion.evidence == text[opinion.start : opinion.end]
        assert 0 <= opinion.p_aspect <= 1
    assert get_labels(batched_result) == get_labels(result)


def test_evaluate_tuple_f1_matches_rows_that_predict_writes(run_cli, tuple_model_directory):
    gold = generate_labelled_frame().head(120)
    gold.loc[gold.opinion == "很快", "polarity"] = "negative"  # so that the F1 is below 100
    gold.to_csv("gold.csv", index=False)
    gold[["id", "text"]].drop_duplicates().to_csv("in.csv", index=False)

    run_cli(f"predict in.csv -m {tuple_model_directory} -o out.csv")
    metrics = json.loads(run_cli(f"evaluate gold.csv -m {tuple_model_directory}"))["extraction"]

    key_columns = ["id", "term_start", "opinion_start", "aspect", "polarity"]
    gold_rows = gold[gold.aspect != ""].rename(columns={"start": "term_start"})[key_columns]
    predicted_rows = pd.read_csv("out.csv").dropna(subset="aspect")[key_columns]
    match_count = len(gold_rows.merge(predicted_rows))
    expected_f1 = 100 * 2 * match_count / (len(gold_rows) + len(predicted_rows))
    assert metrics["tuple_f1"] == pytest.approx(expected_f1, abs=0.01)
    assert metrics["tuple_f1"] > 60
    assert metrics["term_f1"] == 100
    assert metrics["term_polarity_f1"] < 100


def test_evaluate_scores_only_categories_of_data_without_spans(run_cli, tuple_model_directory):
    pd.DataFrame({"text": [REVIEW] * 2, "物流": [-1, -1]}).to_csv("in.csv", index=False)

    metrics = json.loads(run_cli(f"evaluate in.csv -m {tuple_model_directory}"))

    assert metrics["polarity"]["accuracy"] == 100
    assert metrics["extraction"]["tuple_f1"] is None


def test_load_corpus_applies_corrections_in_prediction_table(run_cli, tuple_model_directory):
    run_cli(f"predict --text {REVIEW} -m {tuple_model_directory} -o out.xlsx")
    sheet = pd.read_excel("out.xlsx", dtype=str, engine="openpyxl")
    sheet.loc[2, "opinion"] = "便宜"  # was 挺便宜; the offset columns are now stale
    sheet.to_excel("out.xlsx", index=False)

    corpus = load_corpus(Path("out.xlsx"), DataSettings())

    assert corpus.task.extracts_opinions
    assert corpus.reviews[0].annotations == (
        Annotation(category="口感", polarity="positive", term_span=(0, 2), opinion_span=(2, 4)),
        Annotation(category="物流", polarity="negative", term_span=(7, 9), opinion_span=(9, 11)),
        Annotation(category="价格", polarity="positive", term_span=None, opinion_span=(13, 15)),
    )


def test_predict_command_prints_term_and_opinion_words(run_cli, tuple_model_directory):
    assert "快递 → 太慢" in run_cli(f"predict --text {REVIEW} -m {tuple_model_directory}")


def test_server_returns_term_and_opinion_words(tuple_analyzer):
    response = TestClient(create_app(tuple_analyzer)).post("/predict", json={"texts": [REVIEW]})

    opinion = response.json()["results"][0]["opinions"][1]
    assert (opinion["term"], opinion["opinion"], opinion["opinion_start"]) == ("快递", "太慢", 9)


def test_tuple_model_can_be_distilled_and_exported(run_cli, tuple_model_directory, tuple_data_path):
    options = f"{TINY_STUDENT_OPTIONS} -S train.epochs=8"

    distill_output = run_cli(
        f"distill {tuple_data_path} -m {tuple_model_directory} -o student {options}"
    )
    export_output = run_cli(f"export {tuple_data_path} -m student -o exported")

    assert json.loads(distill_output)["against_teacher"]["tuple_f1"] > 90
    assert json.loads(export_output)["same_opinions"] == 100
    (result,) = Analyzer.load("exported").predict([REVIEW])
    assert get_labels(result) == REVIEW_LABELS


def test_term_model_extracts_terms_unless_caller_specifies_them(term_model_directory):
    term_analyzer = Analyzer.load(term_model_directory)
    fruit = Labels(term="果子", aspect="果子", polarity="positive")
    delivery = Labels(term="快递", aspect="快递", polarity="negative")

    extracted = term_analyzer.predict([REVIEW, "今天到的"])
    with_terms = term_analyzer.predict([REVIEW, REVIEW], terms=[["快递"], []])
    with_aspects = term_analyzer.predict([REVIEW, "果子很甜"], aspects=["快递"])

    assert [get_labels(result) for result in extracted] == [[fruit, delivery], []]
    assert [get_labels(result) for result in with_terms] == [[delivery], []]
    assert [get_labels(result) for result in with_aspects] == [[delivery], []]
    assert all(0.5 < opinion.p_aspect <= 1 for opinion in extracted[0].opinions)
    assert with_terms[0].opinions[0].p_aspect is None
    assert with_aspects[0].opinions[0].p_aspect is None


def test_predict_and_report_commands_extract_terms_from_raw_text(run_cli, term_model_directory):
    pd.DataFrame({"text": [REVIEW]}).to_csv("in.csv", index=False)

    run_cli(f"predict in.csv -m {term_model_directory} -o out.csv")
    run_cli(f"report in.csv -m {term_model_directory} -o out.html --language en")

    corpus = load_corpus(Path("out.csv"), DataSettings())
    assert corpus.task.categories == ()
    assert corpus.reviews[0].term_spans == [(0, 2), (7, 9)]
    assert "快递 draws the most complaints" in Path("out.html").read_text()


def test_evaluate_scores_term_model_on_term_and_tuple_data(
    run_cli, term_model_directory, term_data_path, tuple_data_path
):
    for data_path in (term_data_path, tuple_data_path):
        metrics = json.loads(run_cli(f"evaluate {data_path} -m {term_model_directory}"))

        assert metrics["extraction"]["term_polarity_f1"] > 95
        assert metrics["polarity"]["accuracy"] > 95


def test_predict_keeps_detected_category_without_extracted_spans(tuple_analyzer, monkeypatch):
    monkeypatch.setattr("aspectgraph.inference.span_decoding._MIN_SPAN_LOGIT", 1e9)
    # The threshold keeps its default, because the training data is small.
    assert tuple_analyzer.metadata.calibration.mention_threshold == 0.5

    (result,) = tuple_analyzer.predict([REVIEW])

    expected = [labels._replace(term="", opinion="") for labels in REVIEW_LABELS]
    assert sorted(get_labels(result)) == sorted(expected)


@pytest.mark.parametrize("model_name", ["ian", "tfidf"])
def test_baseline_trains_on_span_data_without_extracting(
    settings, tuple_data_path, term_data_path, model_name, tmp_path
):
    for data_path in (tuple_data_path, term_data_path):
        overrides = {
            "data.source": str(data_path),
            "data.task": "auto",
            "data.max_reviews": 100,
            "model.name": model_name,
        }

        metrics = train_model(settings.apply_overrides(overrides), tmp_path / "model")

        assert metrics["polarity"]["accuracy"] > 0
        assert metrics["extraction"]["term_f1"] is None
