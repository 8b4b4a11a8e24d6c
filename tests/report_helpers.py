"""Prediction tables for the report's tests, which then need no model."""

import re

import pandas as pd

# (term, opinion words) -> (aspect, polarity)
LEXICON = {
    ("快递", "太慢"): ("物流", "negative"),
    ("快递", "很快"): ("物流", "positive"),
    ("快递", "快"): ("物流", "positive"),
    ("快递", "特别快"): ("物流", "positive"),
    ("快递", "不快"): ("物流", "negative"),
    ("电池", "不耐用"): ("功能", "negative"),
    ("屏幕", "模糊"): ("功能", "negative"),
    ("屏幕", "清晰"): ("功能", "positive"),
    ("价格", "太贵"): ("价格", "negative"),
    ("", "差评"): ("整体", "negative"),
}


def build_prediction_table(reviews):
    """Return one row per LEXICON entry in each review's `text`. Other keys become columns."""
    rows = []
    for index, review in enumerate(reviews):
        opinions = [
            {
                "aspect": aspect,
                "polarity": polarity,
                f"p_{polarity}": 0.9,
                "evidence": match[0],
                "start": match.start(),
                "end": match.end(),
                "term": term,
                "term_start": match.start() if term else None,
                "term_end": match.start() + len(term) if term else None,
                "opinion": words,
                "opinion_start": match.start() + len(term),
                "opinion_end": match.end(),
            }
            for (term, words), (aspect, polarity) in LEXICON.items()
            for match in re.finditer(term + words, review["text"])
        ]
        blank_opinion = dict.fromkeys(["aspect", "polarity", "evidence"], "")
        rows += [{"id": index, **opinion, **review} for opinion in opinions or [blank_opinion]]
    return pd.DataFrame(rows)


def repeat_review(count, text, **cells):
    return [{"text": text, **cells}] * count


def build_shop_table():
    """Return 600 reviews of January, February and April, in which 电池 worsens for product A."""
    reviews = []
    for date, battery_count in [("2026-01-15", 4), ("2026-02-15", 4), ("2026-04-15", 40)]:
        reviews += [
            *repeat_review(battery_count, "电池不耐用，屏幕清晰", product="A", stars=2, date=date),
            *repeat_review(100 - battery_count, "快递很快", product="A", stars=5, date=date),
            *repeat_review(10, "屏幕模糊", product="B", stars=2, date=date),
            *repeat_review(30, "快递太慢", product="B", stars=4, date=date),
            *repeat_review(55, "还没拆", product="B", stars=5, date=date),
            *repeat_review(5, "快递特别快", product="C", stars=5, date=date),
        ]
    return build_prediction_table(reviews)
