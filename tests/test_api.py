"""`train_model` and `evaluate_model`, their summary of scores, and the table of errors."""

import json
from pathlib import Path

import pandas as pd
import pytest

from aspectgraph import Analyzer, UserError, evaluate_model, train_model
from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.tables import Table
from aspectgraph.settings import DataSettings

STORED_MODELS = Path(__file__).parent / "fixtures/format1"
COLUMNS = ["text", "aspect", "polarity", "term", "opinion"]
# `general` finds 价格 → 实惠 (positive) and 快递 → 太慢 (negative) in each of these reviews.
MISLABELLED_ROWS = [
    ("价格实惠，快递太慢", "价格", "positive", "价格", "实惠"),
    ("价格实惠，快递太慢", "物流", "negative", "快递", "太慢"),
    ("快递太慢，价格实惠", "价格", "positive", "价格", "实惠"),
    ("快递太慢，价格实惠", "物流", "positive", "快递", "太慢"),
    ("价格实惠，就是快递太慢", "价格", "positive", "价格", "实惠"),
    ("快递太慢，不过价格实惠", "价格", "positive", "价格", "实"),
    ("快递太慢，不过价格实惠", "服务", "negative", "快递", "太慢"),
    ("快递太慢，不过价格实惠", "包装", "positive", "", "不过"),
]


@pytest.fixture(scope="module")
def general():
    return Analyzer.load("general")


@pytest.fixture(scope="module")
def sample_frame():
    return pd.read_csv(get_sample_path(), dtype=str)


def select_reviews(frame, review_count):
    return frame[frame.text.isin(frame.text.unique()[:review_count])]


def load_annotations(source, task="auto"):
    corpus = load_corpus(source, DataSettings(task=task))
    return {review.text: set(review.annotations) for review in corpus.reviews}


def test_train_model_fine_tunes_on_twenty_reviews_of_a_dataframe(sample_frame, tmp_path):
    frame = select_reviews(sample_frame, 20).rename(columns={"text": "留言"})
    overrides = {"gcn.layers": 3, "train.epochs": 2}

    summary = train_model(
        frame, tmp_path / "model", initial_model="general", overrides=overrides, text_column="留言"
    )

    analyzer = Analyzer.load(tmp_path / "model", "onnx")
    assert 0 < summary["reviews"] < 20
    assert summary["intervals"] == {}
    assert list(summary["aspects"]) == analyzer.aspects == sorted(frame.aspect.dropna().unique())
    assert analyzer.metadata.settings.gcn.layers == 3
    assert analyzer.metadata.tagger_digests == {}
    (result,) = analyzer.predict(["快递太慢了"])
    assert [(item.aspect, item.polarity) for item in result.opinions] == [("物流", "negative")]


def test_dataframe_path_and_command_give_same_summary(run_cli, sample_frame, model_directory):
    frame = select_reviews(sample_frame, 30)
    frame.to_csv("in.csv", index=False)

    summary = evaluate_model(frame, model_directory)

    assert evaluate_model(Path("in.csv"), str(model_directory)) == summary
    assert json.loads(run_cli("evaluate in.csv -m MODEL")) == summary
    assert summary["reviews"] == 30
    low, high = summary["intervals"]["polarity.accuracy"]
    assert low < summary["polarity"]["accuracy"] < high
    assert "extraction.tuple_f1" not in summary["intervals"]
    assert summary["aspects"]["物流"]["mentions"] == frame.query("aspect == '物流'").text.nunique()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labelled": [["快递太慢", "物流", "negative"]]}, "a DataFrame or a path, got list"),
        ({"overrides": {"gcn.layers": 3}}, "only keys of data, evaluate apply"),
        (
            {
                "model": STORED_MODELS / "student",
                "labelled": pd.DataFrame({"text": ["很吵"], "隔音": [-1]}),
            },
            "no aspect '隔音'.*data.aspects",
        ),
        ({"errors_path": "data/test.csv"}, "is the input"),
        ({"errors_path": "errors.html"}, "should end in"),
    ],
)
def test_evaluate_model_rejects_invalid_argument(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for split in ("train", "test"):
        pd.DataFrame(MISLABELLED_ROWS, columns=COLUMNS).to_csv(f"data/{split}.csv", index=False)

    with pytest.raises(UserError, match=message):
        evaluate_model(**{"labelled": "data"} | arguments)


def test_error_table_classifies_mistakes_and_keeps_correct_opinions(general, tmp_path):
    path = tmp_path / "errors.csv"

    evaluate_model(pd.DataFrame(MISLABELLED_ROWS, columns=COLUMNS), general, errors_path=path)

    table = pd.read_csv(path).fillna({"error": ""})
    assert set(table[["text", "aspect", "polarity", "error"]].itertuples(index=False)) == {
        ("快递太慢，价格实惠", "价格", "positive", ""),
        ("快递太慢，价格实惠", "物流", "positive", "polarity"),
        ("价格实惠，就是快递太慢", "价格", "positive", ""),
        ("价格实惠，就是快递太慢", "物流", "absent", "spurious"),
        ("快递太慢，不过价格实惠", "价格", "positive", "span"),
        ("快递太慢，不过价格实惠", "服务", "negative", "aspect"),
        ("快递太慢，不过价格实惠", "包装", "positive", "missed"),
    }
    assert table.groupby("text", sort=False).confidence.max().is_monotonic_decreasing

    # Accepting the spurious prediction takes one cell.
    table.loc[table.error == "spurious", "polarity"] = table.predicted_polarity
    corrected = table[table.text == "价格实惠，就是快递太慢"]
    assert evaluate_model(corrected, general)["extraction"]["tuple_f1"] == 100


@pytest.mark.parametrize(
    ("name", "task", "suffix"),
    [
        ("student", "auto", "xlsx"),
        pytest.param("tuple", "auto", "csv", marks=pytest.mark.slow),
        ("term", "term", "csv"),
        ("category", "auto", "parquet"),
    ],
)
def test_error_table_loads_with_all_gold_annotations(sample_frame, tmp_path, name, task, suffix):
    frame, path = select_reviews(sample_frame, 15), tmp_path / f"errors.{suffix}"

    evaluate_model(frame, STORED_MODELS / name, errors_path=path)

    expected = load_annotations(Table.from_dataframe(frame), task)
    actual = load_annotations(path, task)
    assert actual
    for text, annotations in actual.items():
        if task == "term":  # a term model's table has no categories and no implicit terms
            expected[text] = {
                item._replace(category=None) for item in expected[text] if item.term_span
            }
        assert annotations == expected[text]


def test_error_table_keeps_categories_that_equal_their_terms(general, tmp_path):
    frame = pd.DataFrame([("价格实惠", "价格", "negative", "价格", "实惠")], columns=COLUMNS)

    evaluate_model(frame, general, errors_path=tmp_path / "errors.csv")

    assert load_corpus(tmp_path / "errors.csv", DataSettings()).task.categories == ("价格",)
