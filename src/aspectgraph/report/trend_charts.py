"""Select the part of the trend that the page and the workbook draw."""

import pandas as pd

from aspectgraph.report.periods import MAX_PERIODS
from aspectgraph.report.summary import ReviewSummary


def select_charted_trends(summary: ReviewSummary) -> dict[str, pd.DataFrame]:
    """Map each aspect to its last periods, worsened aspects first. One period gives no chart."""
    if len(summary.periods) <= 1:
        return {}
    trend = summary.trend
    worse_aspects = summary.changes.loc[summary.changes["verdict"] == "worse", "aspect"]
    return {
        aspect: trend[trend["aspect"] == aspect].tail(MAX_PERIODS)
        for aspect in dict.fromkeys([*worse_aspects, *trend["aspect"].unique()])
    }
