from datetime import date

import pandas as pd
import pytest

from aspectgraph import UserError
from aspectgraph.report.summarization import summarize_reviews
from aspectgraph.report.summary import ColumnNotice
from report_helpers import build_prediction_table, build_shop_table, repeat_review

LONG_TEXT = "等了整整一个星期才收到，快递太慢，下次不会再选这一家了"


@pytest.fixture(scope="module")
def shop_summary():
    return summarize_reviews(build_shop_table())


def summarize(reviews, **options):
    return summarize_reviews(build_prediction_table(reviews), **options)


def get_totals(summary, *names):
    return [summary.overview.loc[0, name] for name in names]


def list_rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("text", "cells_by_column", "expected_count"),
    [
        ("快递很快", {}, 3),
        ("快递很快", {"日期": ["2026-01-05 00:00:00"] * 3}, 3),
        ("快递很快", {"用户名": ["甲", "乙", "丙"], "时间": ["2026-01-05 09:30"] * 3}, 3),
        ("快递很快", {"用户名": ["匿名用户"] * 3, "时间": ["2026-01-05"] * 3}, 3),
        ("快递很快", {"用户昵称": ["t***1"] * 3}, 3),
        ("快递很快", {"username": ["甲"] * 3, "page": [1, 2, 3], "点赞数": [0, 0, 1]}, 1),
        ("快递很快", {"时间": ["2026-01-05 09:30"] * 3, "采集时间": ["1", "2", "3"]}, 1),
        ("快递很快", {"会员": ["甲"] * 3, "订单号": [7, 7, 8]}, 2),
        (LONG_TEXT, {}, 1),
        (LONG_TEXT, {"用户名": ["甲", "乙", "甲"]}, 2),
    ],
)
def test_repeats_count_once_and_different_buyers_all_count(text, cells_by_column, expected_count):
    reviews = pd.DataFrame({"text": [text] * 3, **cells_by_column}).to_dict("records")
    assert get_totals(summarize(reviews), "reviews", "repeat") == [
        expected_count,
        3 - expected_count,
    ]


def test_time_of_batch_import_does_not_identify_review():
    texts = ["快递很快", "快递很快", "屏幕清晰"]
    summary = summarize([{"text": text, "时间": "2026-01-05 08:00:00"} for text in texts])
    assert len(summary.reviews) == 3


def test_requested_column_distinguishes_reviews():
    summary = summarize([{"text": LONG_TEXT, "款": name} for name in "ABA"], product_column="款")
    assert summary.reviews["product"].to_list() == ["A", "B"]


def test_short_reviews_on_repeated_page_count_once():
    page = [{"text": text} for text in ["快递很快", LONG_TEXT, "快递很快", "屏幕清晰"]]
    summary = summarize([*page * 10, {"text": "价格太贵"}, {"text": "快递很快"}])
    assert summary.reviews["review_number"].to_list() == [1, 2, 3, 4, 41, 42]


def test_placeholders_and_refused_reviews_stay_out_of_denominators():
    placeholder = {"text": "评价方未及时做出评价,系统默认好评!"}
    reviews = [placeholder, {"text": "快递太慢"}] * 2 + [{"text": " "}, {"text": "还没拆"}] * 2
    summary = summarize([*reviews, {"text": "Слишком медленно", "status": "refused"}])
    assert get_totals(summary, "rows", "placeholder", "repeat", "refused") == [9, 4, 0, 1]
    assert get_totals(summary, "reviews", "with_complaint", "without_opinion") == [4, 2, 2]
    assert summary.aspects["complaint_rate"].to_list() == [0.5]


def test_corrected_prediction_table_is_used_without_model():
    table = build_prediction_table(
        [{"text": "快递太慢，屏幕模糊，电池不耐用"}, {"text": "价格太贵"}]
    )
    table.loc[table["aspect"] == "价格", "polarity"] = "positive"
    summary = summarize_reviews(table, model="missing-model")
    assert get_totals(summary, "rows", "reviews") == [2, 2]
    assert list_rows(summary.aspects, "aspect", "complaints", "praise") == [
        ("物流", 1, 0),
        ("功能", 1, 0),
        ("价格", 0, 1),
    ]


def test_follow_up_counts_with_its_review(analyzer):
    reviews = pd.DataFrame(
        {
            "会员": ["甲", "甲", "乙", "丙"],
            "评价内容": ["果子很甜，快递很快"] * 2 + ["此用户未填写评价内容"] * 2,
            "追评内容": ["", "就是快递太慢", "快递太慢", ""],
        }
    )
    summary = summarize_reviews(reviews, analyzer)
    assert get_totals(summary, "reviews", "repeat", "placeholder") == [2, 1, 1]
    assert summary.reviews["text"].to_list() == ["果子很甜，快递很快\n就是快递太慢", "快递太慢"]
    opinions = summary.opinions.merge(summary.reviews[["review_number", "text"]])
    assert "就是快递太慢" in opinions["evidence"].to_list()
    for text, start, end, evidence in list_rows(opinions, "text", "start", "end", "evidence"):
        assert text[start:end] == evidence


@pytest.mark.parametrize(
    ("expected_columns", "other_columns"),
    [
        (["时间", "评价星级", "页面标题"], ["级别", "点赞数", "追评时间", "采集时间"]),
        (["评论时间", None, "商品标题"], ["下单时间", "用户等级", "店铺名称", "页码"]),
        (["user-comment-time", "stars", "shopName"], ["page", "user-comment-zan"]),
        (["评论日期", "个人评分", "酒店名称"], ["酒店真名", "酒店星级"]),
    ],
)
def test_columns_are_detected(expected_columns, other_columns):
    cells = [("2026-01-05", "2026-02-05"), ("star5", "star1"), ("A", "B")]
    cells_by_column = {
        **{
            column: values for column, values in zip(expected_columns, cells, strict=True) if column
        },
        **{name: ("2025-01-01",) * 2 if "时间" in name else (3, 4) for name in other_columns},
    }
    summary = summarize(pd.DataFrame({"text": "快递太慢", **cells_by_column}).to_dict("records"))
    fields = ["date", "rating", "product"]
    assert [summary.column_by_field.get(field) for field in fields] == expected_columns
    assert summary.notices == []


@pytest.mark.parametrize(
    ("cells", "field", "problem"),
    [
        ({"date": "01/02/2026"}, "date", "date_order"),
        ({"date": "3天前"}, "date", "unreadable"),
        ({"date": "2026-01-05", "time": "2026-01-06"}, "date", "several"),
        ({"评分": "好评"}, "rating", "unreadable"),
        ({"商品": "A"}, "product", "constant"),
    ],
)
def test_unusable_detected_column_gives_notice(cells, field, problem):
    summary = summarize(repeat_review(2, "快递太慢", **cells))
    assert summary.notices == [ColumnNotice(field=field, problem=problem, columns=tuple(cells))]
    assert summary.column_by_field == {}


def test_requested_columns_override_detection():
    cells = {"date": "2026-01-05", "到货": "2026-03-01", "分": "4", "input_status": "A"}
    options = {"date_column": "到货", "rating_column": "分", "product_column": "status"}
    summary = summarize(repeat_review(1, "快递太慢", **cells), **options)
    assert list_rows(summary.reviews, "date", "rating", "product") == [
        (pd.Timestamp("2026-03-01"), 4, "A")
    ]


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("01/02/2026", {"date_column": "date"}, "the day or the month"),
        ("01/02/2026", {"since": "2026"}, "no usable date column"),
        ("2026-01-05", {"rating_column": "date"}, "contains no rating"),
        ("2026-01-05", {"since": "soon"}, "since must be a date"),
        ("2026-01-05", {"since": "2026-02", "until": "2026-01"}, "is after until"),
        ("2026-01-05", {"since": "2026-02"}, "the dates run from 2026-01-05"),
        ("2026Q1", {"period": "month"}, "one of quarter, year"),
    ],
)
def test_inapplicable_option_raises_error(cell, options, message):
    with pytest.raises(UserError, match=message):
        summarize(repeat_review(1, "快递太慢", date=cell), **options)


def test_since_and_until_are_inclusive():
    cells = ["2026-01-30", "2026-01-31 08:00", "2026-02-28 23:59", "2026-03-01", ""]
    reviews = [{"text": "快递太慢", "date": cell} for cell in cells]
    summary = summarize(reviews, since=date(2026, 1, 31), until="2026-02", period="quarter")
    assert list_rows(summary.reviews, "review_number", "period") == [(2, "2026-Q1"), (3, "2026-Q1")]
    assert get_totals(summary, "out_of_range") == [3]


def test_period_is_not_shorter_than_dates():
    summary = summarize(
        [{"text": "快递太慢", "日期": cell} for cell in ["2025年4季度", "2025年15周"]]
    )
    assert summary.reviews["period"].to_list() == ["2025-Q4", "2025-Q2"]


def test_phrase_variants_are_one_entry_and_count_once_per_review():
    texts = ["快递快", "快递很快", "快递很快，快递特别快", "快递不快"]
    summary = summarize([{"text": text} for text in texts])
    assert list_rows(summary.phrases, "term", "phrase", "reviews") == [
        ("快递", "不快", 1),
        ("快递", "很快", 3),
    ]


def test_aspect_is_divided_into_terms(shop_summary):
    assert list_rows(shop_summary.aspects, "aspect", "mentions", "complaints") == [
        ("物流", 357, 90),
        ("功能", 78, 78),
    ]
    assert list_rows(shop_summary.terms, "aspect", "term", "complaints", "praise") == [
        ("物流", "快递", 90, 267),
        ("功能", "电池", 48, 0),
        ("功能", "屏幕", 30, 48),
    ]


def test_changes_lead_with_worsened_aspect_and_term(shop_summary):
    changes = shop_summary.changes.set_index(["aspect", "term"])
    assert changes["verdict"].to_dict() == {
        ("功能", ""): "worse",
        ("功能", "电池"): "worse",
        ("功能", "屏幕"): "unclear",
        ("物流", ""): "unclear",
    }
    assert changes["verdict"].to_list()[:2] == ["worse", "worse"]
    assert changes.loc[("功能", "电池"), ["earlier_rate", "recent_rate"]].to_list() == [0.02, 0.2]


def test_trend_has_no_rate_for_period_without_reviews(shop_summary):
    trend = shop_summary.trend.query("aspect == '功能'")
    assert trend["period"].to_list() == ["2026-01", "2026-02", "2026-03", "2026-04"]
    assert trend["complaint_rate"].to_list() == pytest.approx(
        [0.07, 0.07, float("nan"), 0.25], nan_ok=True
    )


def test_products_are_tested_and_small_ones_marked(shop_summary):
    products = shop_summary.products.query("aspect == '物流'")
    assert list_rows(products, "product", "reviews", "verdict", "is_small") == [
        ("A", 300, "better", False),
        ("B", 285, "worse", False),
        ("C", 15, "unclear", True),
    ]


def test_rating_costs_rank_by_total_and_exclude_overall_verdicts():
    summary = summarize(
        repeat_review(10, "屏幕模糊，差评", stars=2)
        + repeat_review(40, "快递太慢", stars=4)
        + repeat_review(50, "快递很快", stars=5)
        + repeat_review(20, "快递太慢", stars="")
    )
    assert list_rows(summary.rating_costs.round(6), "aspect", "cost", "mean_cost") == [
        ("物流", 1, 0.4),
        ("功能", 3, 0.3),
    ]
