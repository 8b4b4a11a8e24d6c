from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aspectgraph import UserError
from aspectgraph.report.dates import ParsedDate, parse_dates
from aspectgraph.report.phrases import normalize_phrase
from aspectgraph.report.ratings import parse_ratings


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31",
        "2026/1/31 8:05",
        "2026.01.31",
        "２０２６年1月31日 晚",
        "发表于 2026-01-31",
        "20260131",
        "46053",  # an Excel serial date
        "2026-01-31T23:00:00Z",
        "31/01/2026",
        "1/31/2026 9:00 PM",
        "Jan 31, 2026",
        "1769800000000",  # Unix time in milliseconds
    ],
)
def test_parse_dates_accepts_format(cell):
    assert parse_dates([cell]) == {cell: ParsedDate(date(2026, 1, 31), "day")}


@pytest.mark.parametrize(
    ("cells", "start", "unit"),
    [
        (["2025年2季度", "2025年第二季度", "2025Q2", "2025-q2"], date(2025, 4, 1), "quarter"),
        (["2025年11周", "2025年第11周", "2025-W11"], date(2025, 3, 10), "week"),
        (
            ["2025年3月", "2025-03", "202503", "2025年3月下旬", "Mar 2025"],
            date(2025, 3, 1),
            "month",
        ),
        (["2025", "2025年"], date(2025, 1, 1), "year"),
    ],
)
def test_parse_dates_keeps_unit_of_longer_period(cells, start, unit):
    assert parse_dates(cells) == dict.fromkeys(cells, ParsedDate(start, unit))


def test_parse_dates_infers_day_first_from_other_cells():
    assert parse_dates(["02/03/2026", "13/03/2026"])["02/03/2026"].start == date(2026, 3, 2)


def test_parse_dates_returns_none_for_invalid_and_placeholder_dates():
    cells = ["", "昨天", "2026-13-01", "5", "1970-01-01", "9999-12-31", "26-01-02", "user2024"]
    cells += ["2025年1-3月", "2025年5季度", "2025年上半年", "2025年3月2周"]
    assert parse_dates(cells) == dict.fromkeys(cells, None)


def test_parse_dates_rejects_ambiguous_day_and_month():
    with pytest.raises(UserError, match="the day or the month"):
        parse_dates(["02/03/2026"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["star4", "4", "4.0分", "四星", "★★★★☆", "4/5", "4.0 out of 5 stars"], [4] * 7),
        (["45", "sml-str10", "50"], [4.5, 1, 5]),
        (["8", "10", "3"], [8, 10, 3]),
        (["0", "", "好评", "2026-01-31", "5"], [np.nan] * 4 + [5]),
        (["5"] * 30 + ["99"], [5] * 30 + [np.nan]),
        (["1200", "4500"], [np.nan] * 2),
    ],
)
def test_parse_ratings_reads_format_and_scale(cells, expected):
    np.testing.assert_array_equal(parse_ratings(cells), expected)


def test_normalize_phrase_merges_variants_and_nothing_else():
    groups = [
        ["快", "很快", "特别快", "非常的快", "超级快了！", "好快", "还是挺快的", "真的很快"],
        ["不快", "不太快", "不是很快", "一点都不快", "并不快"],
        ["小", "太小了", "有点小", "小了点", "偏小"],
        ["好", "很好", "非常好", "好极了"],
        ["不好", "很不好", "不怎么好"],
        ["不是不好"],
        ["好吃", "很好吃", "好好吃"],
        ["不好吃"],
        ["错"],
        ["不错", "还不错", "不错不错", "不錯"],
        ["没问题", "没有问题"],
        ["有问题"],
        ["good", "Very good"],
        ["not good"],
    ]
    keys_by_group = [set(map(normalize_phrase, group)) for group in groups]
    assert [len(keys) for keys in keys_by_group] == [1] * len(groups)
    assert len(set.union(*keys_by_group)) == len(groups)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"不没无未是很太也还好快了的", "没有", "特别", "有点", "一点"])))
def test_normalize_phrase_keeps_negation(words):
    phrase = "".join(words)
    negations = set("不没无未")
    assert negations.intersection(normalize_phrase(phrase)) == negations.intersection(phrase)
