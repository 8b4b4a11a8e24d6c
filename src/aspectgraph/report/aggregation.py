"""Count the reviews that mention each aspect, term and phrase."""

import pandas as pd

from aspectgraph.report.statistics import compute_wilson_interval
from aspectgraph.report.summary import EXCLUSION_REASONS

_COLUMN_BY_POLARITY = {"negative": "complaints", "neutral": "neutral", "positive": "praise"}


def count_reviews(opinions: pd.DataFrame, key_columns: list[str]) -> pd.Series:
    """Count the distinct reviews for each value of `key_columns`, in order of first appearance."""
    return opinions.groupby(key_columns, sort=False)["review_number"].nunique()


def select_complaints(opinions: pd.DataFrame) -> pd.DataFrame:
    return opinions[opinions["polarity"] == "negative"]


def add_complaint_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Add the rate of `complaints` among `reviews`, and its interval. Both are NaN for 0 / 0."""
    low, high = compute_wilson_interval(
        counts["complaints"].to_numpy(), counts["reviews"].to_numpy()
    )
    rates = counts["complaints"] / counts["reviews"]
    return counts.assign(complaint_rate=rates, rate_low=low, rate_high=high)


def build_overview(
    exclusion_reasons: pd.Series, reviews: pd.DataFrame, opinions: pd.DataFrame
) -> pd.DataFrame:
    """Return the totals. `exclusion_reasons` has one value per input row, missing if it counts."""
    polarity_counts = count_reviews(opinions, ["polarity"])
    totals = {
        "rows": len(exclusion_reasons),
        **{reason: (exclusion_reasons == reason).sum() for reason in EXCLUSION_REASONS},
        "reviews": len(reviews),
        "with_complaint": polarity_counts.get("negative", 0),
        "with_praise": polarity_counts.get("positive", 0),
        "without_opinion": len(reviews) - opinions["review_number"].nunique(),
    }
    return pd.DataFrame([totals])


def count_aspects(opinions: pd.DataFrame, review_count: int) -> pd.DataFrame:
    counts = _count_polarities(opinions, ["aspect"])
    return add_complaint_rates(counts.assign(reviews=review_count)).drop(columns="reviews")


def count_terms(opinions: pd.DataFrame, aspects: pd.DataFrame, review_count: int) -> pd.DataFrame:
    counts = _count_polarities(opinions, ["aspect", "term"])
    return _sort_by_aspect(
        counts.assign(complaint_rate=counts["complaints"] / review_count), aspects
    )


def count_phrases(opinions: pd.DataFrame, aspects: pd.DataFrame) -> pd.DataFrame:
    """Count the phrases. Among equally frequent ones, those with a term and short ones go first."""
    key_columns = ["aspect", "term", "polarity", "phrase"]
    counts = count_reviews(opinions, key_columns).reset_index(name="reviews")
    sort_keys = counts.assign(lacks_term=counts["term"] == "", length=counts["phrase"].str.len())
    order = sort_keys.sort_values(
        ["polarity", "reviews", "lacks_term", "length"], ascending=[True, False, True, True]
    ).index
    return _sort_by_aspect(counts.loc[order], aspects)


def _count_polarities(opinions: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    """A review with several polarities for one key counts once under each."""
    counts = count_reviews(opinions, key_columns).to_frame("mentions")
    for polarity, column in _COLUMN_BY_POLARITY.items():
        polarity_counts = count_reviews(opinions[opinions["polarity"] == polarity], key_columns)
        counts[column] = polarity_counts.reindex(counts.index, fill_value=0)
    return counts.sort_values(["complaints", "mentions"], ascending=False).reset_index()


def _sort_by_aspect(counts: pd.DataFrame, aspects: pd.DataFrame) -> pd.DataFrame:
    ranks = pd.Index(aspects["aspect"]).get_indexer(pd.Index(counts["aspect"]))
    return counts.iloc[ranks.argsort(kind="stable")].reset_index(drop=True)
