"""Texts that must not reach the model: placeholders, noise, and scripts that it has not learned."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph import Analyzer
from aspectgraph.files import read_json
from aspectgraph.inference.results import Result
from aspectgraph.text.screening import find_main_scripts
from aspectgraph.training.pipeline import train_model
from helpers import seeded

PLACEHOLDERS_BY_SOURCE = {
    "taobao": [
        "此用户没有填写评价。",
        "此用户没有填写评论!",
        "评价方未及时做出评价,系统默认好评!",
        "系统默认好评",
    ],
    "jd": [
        "此用户未填写评价内容",
        "您没有填写内容，默认好评",
        "此用户未及时填写评价内容，系统默认好评！",
    ],
    "meituan": ["用户未点评，系统默认好评", "该用户没有填写评价", "暂无评价"],
    "pinduoduo": ["该用户未填写文字评价", "该用户觉得商品很好，给出5星好评"],
    "douyin": ["用户未填写评价内容", "该用户觉得商品不错", "该用户觉得商品较好"],
    "other wordings": ["15天内买家未作出评价", "该用户觉得商品很好，给出了5星好评"],
    "variants": ["該用戶未填寫評價", " 【暂无评价】\n", "该评论已被删除", "无"],
    "numbers": ["12345", "3.5", "-1", "１２３", "¥99", "99元", "1e5"],
    "dates": ["2024-05-01 12:30:00", "2024/5/1", "2024年5月1日", "2024-05-01T12:30:00Z"],
    "missing values": ["nan", "NaN", "NA", "#N/A", "NULL", "None", "#DIV/0!"],
    "stray letters": ["a", "xxx", "jkl", "asdfgh", "qwerty", "aaaa bbb"],
    "punctuation": ["。。。", "-", "???"],
}
FOREIGN_REVIEW_BY_LANGUAGE = {
    "english": "The oranges were sweet but the delivery was slow.",
    "japanese": "品質は良いですが、配送が遅かったです。",
    "korean": "배송이 너무 느려요",
    "russian": "Очень вкусно, но доставка медленная",
}
SHORT_REVIEWS = [
    "好",
    "差",
    "好评",
    "没内容",
    "无语",
    "iPhone 15 很好",
    "3天才到",
    "包裝很好",
    "没有评价说的那么好",
    "默认好评，其实很难吃",
    "优の良品很好吃",
]


def predict_statuses(analyzer, texts):
    """Request an aspect, so that the status is `ok` exactly if the text reaches the model."""
    return [
        result.status
        for result in analyzer.predict(texts, aspects=analyzer.aspects[:1], assume_mentioned=True)
    ]


@pytest.fixture(scope="module")
def english_analyzer(tmp_path_factory, settings):
    directory = tmp_path_factory.mktemp("english")
    rows = [
        {"text": f"tea number {index} was {opinion}", "taste": label}
        for index in range(20)
        for opinion, label in [("great", 1), ("awful", -1)]
    ]
    pd.DataFrame(rows).to_csv(directory / "english.csv", index=False)
    overrides = {"data.source": str(directory / "english.csv"), "train.epochs": 1}
    train_model(settings.apply_overrides(overrides), directory / "model")
    return Analyzer.load(directory / "model")


@pytest.mark.parametrize("source", PLACEHOLDERS_BY_SOURCE)
def test_predict_returns_no_opinion_for_placeholder(analyzer, source):
    texts = PLACEHOLDERS_BY_SOURCE[source]

    assert analyzer.predict(texts) == [Result(status="no_opinion")] * len(texts)
    assert predict_statuses(analyzer, texts) == ["no_opinion"] * len(texts)


@seeded
@given(st.integers() | st.floats(-1e300, 1e300) | st.dates() | st.datetimes() | st.times())
def test_predict_returns_no_opinion_for_any_number_or_date(analyzer, value):
    assert predict_statuses(analyzer, [str(value)]) == ["no_opinion"]


@pytest.mark.parametrize("text", SHORT_REVIEWS)
def test_predict_passes_short_review_to_model(analyzer, text):
    assert predict_statuses(analyzer, [text]) == ["ok"]


def test_predict_passes_placeholder_followed_by_review_to_model(analyzer):
    texts = [f"{text}，快递太慢" for texts in PLACEHOLDERS_BY_SOURCE.values() for text in texts]

    assert predict_statuses(analyzer, texts) == ["ok"] * len(texts)


@pytest.mark.parametrize("language", FOREIGN_REVIEW_BY_LANGUAGE)
def test_predict_refuses_only_review_in_unlearned_script(analyzer, language):
    texts = ["快递太慢", FOREIGN_REVIEW_BY_LANGUAGE[language], "暂无评价", "果子很甜"]

    assert predict_statuses(analyzer, texts) == ["ok", "refused", "no_opinion", "ok"]


def test_predict_command_logs_id_of_each_refused_review(run_cli, caplog):
    text_by_id = FOREIGN_REVIEW_BY_LANGUAGE | {"chinese": "快递太慢"}
    pd.DataFrame(text_by_id.items(), columns=["id", "text"]).to_csv("in.csv", index=False)

    run_cli("predict in.csv -m MODEL -o out.csv")

    refused_ids = pd.read_csv("out.csv").query("status == 'refused'").id
    assert list(refused_ids) == list(FOREIGN_REVIEW_BY_LANGUAGE)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == [
        f"refused review {review_id}: the model was not trained on its language"
        for review_id in FOREIGN_REVIEW_BY_LANGUAGE
    ]


def test_english_model_accepts_english_and_refuses_chinese(english_analyzer):
    texts = [FOREIGN_REVIEW_BY_LANGUAGE["english"], "good", "快递太慢", "nan"]

    assert predict_statuses(english_analyzer, texts) == ["ok", "ok", "refused", "no_opinion"]


def test_model_stores_its_scripts_in_format_2(model_directory):
    record = read_json(model_directory / "model.json")

    assert (record["format"], record["scripts"], record["trims_text"]) == (2, ["CJK"], True)


def test_format_1_model_screens_texts():
    analyzer = Analyzer.load(Path(__file__).parent / "fixtures/format1/category")
    texts = ["系统默认好评", FOREIGN_REVIEW_BY_LANGUAGE["english"], "快递太慢"]

    assert predict_statuses(analyzer, texts) == ["no_opinion", "refused", "ok"]


@pytest.mark.parametrize(
    ("english_count", "expected_scripts"), [(4, ["CJK"]), (6, ["CJK", "LATIN"])]
)
def test_find_main_scripts_requires_five_percent_of_texts(english_count, expected_scripts):
    texts = ["sweet"] * english_count + ["12345"] * 10 + ["很甜"] * (90 - english_count)

    assert find_main_scripts(texts) == expected_scripts
