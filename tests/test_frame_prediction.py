"""Tables in and out: `predict_frame`, `--taxonomy` in the commands, and the error table."""

import json
from pathlib import Path

import pandas as pd
import pytest

from aspectgraph import UserError, evaluate_model, summarize_reviews
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.settings import DataSettings

TEXTS = ["果子很甜，就是快递太慢", None]


@pytest.fixture
def reviews():
    dates = pd.to_datetime(["2026-01-02", "2026-02-03"])
    return pd.DataFrame({"评论": TEXTS, "日期": dates, "status": [5, 4]}, index=[70, 30])


def test_predict_frame_keeps_the_index_and_the_column_types(analyzer, reviews):
    opinions = analyzer.predict(TEXTS)[0].opinions

    frame = analyzer.predict_frame(reviews)

    assert frame["id"].tolist() == [70] * len(opinions) + [30]
    assert frame["end"].tolist() == [*(opinion.end for opinion in opinions), pd.NA]
    assert frame.iloc[-1][["status", "input_status", "日期"]].tolist() == [
        "no_opinion",
        4,
        pd.Timestamp("2026-02-03"),
    ]
    assert analyzer.predict_frame(frame).equals(frame)
    assert summarize_reviews(frame).opinions["review_number"].nunique() == 1


def test_predict_frame_reads_a_path_and_marks_unmentioned_aspects(analyzer, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n007,快递太慢\n")

    frame = analyzer.predict_frame(tmp_path / "a.csv", iter(["物流", "价格"]))

    assert frame[["id", "aspect", "polarity", "status"]].fillna("").values.tolist() == [
        ["007", "物流", "negative", "ok"],
        ["007", "价格", "", "not_mentioned"],
    ]
    with pytest.raises(UserError, match="a DataFrame or a path, got list"):
        analyzer.predict_frame(TEXTS)


def test_commands_apply_the_taxonomy(run_cli):
    Path("aspects.yaml").write_text("配送: [物流]\n")
    Path("in.csv").write_text(
        "text,aspect,polarity\n快递太慢,配送,negative\n快递很快,配送,negative\n"
    )
    options = "in.csv -m MODEL --taxonomy aspects.yaml"

    run_cli(f"predict {options} -o out.csv")
    run_cli(f"report {options} -o report.html")
    metrics = json.loads(run_cli(f"evaluate {options} --errors errors.csv"))

    assert pd.read_csv("out.csv")["aspect"].tolist() == ["配送", "配送"]
    assert "配送" in Path("report.html").read_text()
    assert metrics["aspects"]["配送"]["accuracy"] == 50
    assert pd.read_csv("errors.csv")["text"].tolist() == ["快递很快"]
    message = run_cli("report out.csv --taxonomy aspects.yaml -o a.html", expect_error=True)
    assert "already has its aspects" in message


def test_error_table_restores_escaped_and_long_texts(analyzer, tmp_path):
    text = "@店家 快递太慢，果子很甜" + "，" * 2000
    labelled = pd.DataFrame({"text": text, "aspect": ["物流", "价格"], "polarity": "positive"})

    evaluate_model(labelled, analyzer, errors_path=tmp_path / "errors.csv")

    assert (tmp_path / "errors.csv").read_text().count(text) == 1
    assert load_corpus(tmp_path / "errors.csv", DataSettings()).texts == [text]
