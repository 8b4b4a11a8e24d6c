"""Render the report as a self-contained HTML file."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from aspectgraph.files import write_atomically
from aspectgraph.report.aggregation import count_reviews, select_complaints
from aspectgraph.report.page_data import PageIndex
from aspectgraph.report.periods import MAX_PERIODS
from aspectgraph.report.summary import MIN_GROUP_SIZE, ReviewSummary
from aspectgraph.report.trend_charts import select_charted_trends
from aspectgraph.report.wording import ASSETS_DIRECTORY, Wording, format_percent
from aspectgraph.schema import POLARITIES

_PHRASE_COUNT = 4  # beside an aspect or a change
_MAX_TABLE_PRODUCTS = 30
_MAX_TABLE_ASPECTS = 10  # more do not fit a printed page
_MAX_FILTER_PRODUCTS = 1000
_AXIS_STEP = 0.02  # the top of the trend's axis is a multiple of this rate

type Record = dict[Any, Any]


class TrendCharts(NamedTuple):
    points_by_aspect: dict[str, list[Record]]  # rows of the trend; worsened aspects first
    max_rate: float  # the top of the shared axis


def write_page(summary: ReviewSummary, path: Path, language: str) -> None:
    """Write `summary` to `path` as one HTML file that needs no network.

    Args:
        summary: The figures to show.
        path: The file to write.
        language: "zh" or "en".
    """
    wording = Wording(summary, language)
    index = PageIndex(summary)
    aspect_names = [wording.format_aspect(aspect) for aspect in index.index_by_aspect]
    script_data = index.build_script_data() | {
        "aspectNames": aspect_names,
        "phraseCount": _PHRASE_COUNT,
        "messages": wording.messages,
    }
    html = _load_template().render(
        language=language,
        summary=summary,
        wording=wording,
        messages=wording.messages,
        index=index,
        top_phrases=_select_top_phrases(index),
        changes=_list_significant_changes(summary, index),
        trend=_build_trend_charts(summary),
        products=_select_table_products(summary.products),
        filter_products=index.product_names[:_MAX_FILTER_PRODUCTS],
        ratings=sorted(summary.reviews["rating"].dropna().unique().tolist()),
        script_data=script_data,
        POLARITIES=POLARITIES,
        MIN_GROUP_SIZE=MIN_GROUP_SIZE,
        MAX_PERIODS=MAX_PERIODS,
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def _select_top_phrases(index: PageIndex) -> dict[Any, list[Record]]:
    """Map (aspect, polarity) to the most frequent phrases."""
    phrases = index.phrases.reset_index(names="phrase_index")
    key_columns = ["aspect", "polarity"]
    top_phrases = phrases.groupby(key_columns).head(_PHRASE_COUNT)
    return {key: _list_records(group) for key, group in top_phrases.groupby(key_columns)}


def _list_significant_changes(summary: ReviewSummary, index: PageIndex) -> list[Record]:
    """Return the significant changes, each with its most frequent recent complaints."""
    recent_periods = summary.periods.loc[summary.periods["is_recent"], "period"]
    complaints = select_complaints(summary.opinions)
    complaints = complaints[complaints["period"].isin(recent_periods)]
    counts = count_reviews(complaints, ["aspect", "term", "polarity", "phrase"])
    phrases = counts.sort_values(ascending=False, kind="stable").reset_index(name="reviews")
    phrases = phrases[phrases["aspect"].isin(index.index_by_aspect)]
    phrases["phrase_index"] = index.find_phrase_indices(phrases)
    changes = _list_records(summary.changes[summary.changes["verdict"] != "unclear"])
    for change in changes:
        is_match = phrases["aspect"] == change["aspect"]
        if change["term"]:
            is_match &= phrases["term"] == change["term"]
        change["phrases"] = _list_records(phrases[is_match].head(_PHRASE_COUNT))
    return changes


def _build_trend_charts(summary: ReviewSummary) -> TrendCharts | None:
    trend_by_aspect = select_charted_trends(summary)
    if not trend_by_aspect:
        return None
    trend = pd.concat(trend_by_aspect.values())
    # The axis covers every rate. It ignores the intervals of small periods, which approach 100%.
    upper_rates = trend["rate_high"].where(
        trend["reviews"] >= MIN_GROUP_SIZE, trend["complaint_rate"]
    )
    max_rate = _AXIS_STEP * max(1, math.ceil(upper_rates.max() / _AXIS_STEP))
    points_by_aspect = {aspect: _list_records(rows) for aspect, rows in trend_by_aspect.items()}
    return TrendCharts(points_by_aspect=points_by_aspect, max_rate=max_rate)


def _select_table_products(products: pd.DataFrame) -> pd.DataFrame:
    """Return the top aspects' rows for the largest products, and for those that are worse."""
    listed_products = [
        *products["product"].unique()[:_MAX_TABLE_PRODUCTS],
        *products.loc[products["verdict"] == "worse", "product"],
    ]
    listed_aspects = products["aspect"].unique()[:_MAX_TABLE_ASPECTS]
    return products[
        products["product"].isin(listed_products) & products["aspect"].isin(listed_aspects)
    ]


def _list_records(frame: pd.DataFrame) -> list[Record]:
    return frame.to_dict("records")


def _load_template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(ASSETS_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": "{:,}".format,
        "format_percent": format_percent,
        "list_records": _list_records,
    }
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template("report.html")
