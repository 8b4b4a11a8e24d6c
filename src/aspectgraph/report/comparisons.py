"""Compare the complaint rates of periods and of products, and relate complaints to ratings.

Each function takes `complaints`: the negative opinions on the aspects that are compared.
"""

import numpy as np
import pandas as pd

from aspectgraph.report.aggregation import add_complaint_rates, count_reviews
from aspectgraph.report.statistics import SIGNIFICANCE_LEVEL, compare_rates, fit_linear_regression
from aspectgraph.report.summary import MIN_GROUP_SIZE, OVERALL_ASPECTS

_MAX_PRODUCTS = 200
_MIN_TERM_COMPLAINTS = 10  # for a term to be tested
_MIN_RATED_COMPLAINTS = 10  # for an aspect's rating cost to be estimated
_VERDICTS = ("worse", "better", "unclear")  # in the order of the rows


def build_trend(complaints: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    """Return each aspect's complaint rate in each period. It is NaN if there are no reviews."""
    counts = _count_by_group(complaints, periods[["period", "period_start", "reviews"]], "period")
    return counts[["aspect", *counts.columns.drop("aspect")]]


def find_changes(complaints: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    """Test each aspect and frequent term for a change between the earlier and recent periods."""
    recent_periods = periods[periods["is_recent"]]
    recent_size, total_size = recent_periods["reviews"].sum(), periods["reviews"].sum()
    earlier_size = total_size - recent_size
    dated_complaints = complaints[complaints["period"].notna() & bool(earlier_size)]
    # An empty term stands for the whole aspect.
    items = pd.concat(
        [dated_complaints.assign(term=""), dated_complaints[dated_complaints["term"] != ""]]
    )
    total_counts = _select_tested_items(count_reviews(items, ["aspect", "term"]))
    recent_items = items[items["period"].isin(recent_periods["period"])]
    recent_counts = count_reviews(recent_items, ["aspect", "term"]).reindex(
        total_counts.index, fill_value=0
    )
    earlier_counts = total_counts - recent_counts
    changes = pd.DataFrame(
        {
            "earlier_reviews": earlier_size,
            "earlier_complaints": earlier_counts,
            "earlier_rate": earlier_counts / earlier_size,
            "recent_reviews": recent_size,
            "recent_complaints": recent_counts,
            "recent_rate": recent_counts / recent_size,
        }
    )
    changes["difference"] = changes["recent_rate"] - changes["earlier_rate"]
    changes["adjusted_p_value"] = compare_rates(
        recent_counts.to_numpy(),
        changes["recent_reviews"].to_numpy(),
        total_counts.to_numpy(),
        total_size,
    )
    changes["verdict"] = _decide_verdicts(changes)
    order = np.lexsort([-changes["difference"].abs(), changes["verdict"].map(_VERDICTS.index)])
    return changes.iloc[order].reset_index()


def compare_products(complaints: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """Test each of the largest products against all other products, for each aspect."""
    sizes = reviews["product"].value_counts()
    total_size = int(sizes.sum())
    complaints = complaints[complaints["product"].notna()]
    groups = sizes.head(_MAX_PRODUCTS).reset_index(name="reviews")
    products = _count_by_group(complaints, groups, "product")
    total_counts = products["aspect"].map(count_reviews(complaints, ["aspect"])).astype(int)
    other_sizes = total_size - products["reviews"]
    products["other_rate"] = (total_counts - products["complaints"]) / other_sizes
    products["difference"] = products["complaint_rate"] - products["other_rate"]
    products["adjusted_p_value"] = compare_rates(
        products["complaints"].to_numpy(),
        products["reviews"].to_numpy(),
        total_counts.to_numpy(),
        total_size,
    )
    products["verdict"] = _decide_verdicts(products)
    products["is_small"] = products["reviews"] < MIN_GROUP_SIZE
    products = products.sort_values(["reviews", "product"], ascending=[False, True])
    return products[["product", *products.columns.drop("product")]].reset_index(drop=True)


def estimate_rating_costs(complaints: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """Regress the rating on which aspects a review complains about.

    `cost` is how much lower a review with the complaint rates, other complaints being equal.
    `mean_cost` spreads that over all rated reviews, and ranks the aspects. An overall verdict is no
    regressor: it restates the rating, and would absorb the cost of its causes.
    """
    rated_reviews = reviews[reviews["rating"].notna()]
    complaints = complaints[
        complaints["rating"].notna() & ~complaints["aspect"].isin(OVERALL_ASPECTS)
    ]
    counts = count_reviews(complaints, ["aspect"])
    can_estimate = len(rated_reviews) >= MIN_GROUP_SIZE and rated_reviews["rating"].nunique() > 1
    counts = counts[(counts >= _MIN_RATED_COMPLAINTS) & can_estimate]
    features = np.zeros((len(rated_reviews), len(counts)))
    for index, aspect in enumerate(counts.index):
        review_numbers = complaints.loc[complaints["aspect"] == aspect, "review_number"]
        features[:, index] = rated_reviews["review_number"].isin(review_numbers)
    estimates, margins = fit_linear_regression(features, rated_reviews["rating"].to_numpy())
    costs = counts.reset_index(name="complaints").assign(
        cost=-estimates, cost_low=-estimates - margins, cost_high=-estimates + margins
    )
    for column in ("cost", "cost_low", "cost_high"):
        costs[f"mean_{column}"] = costs[column] * costs["complaints"] / len(rated_reviews)
    return costs.dropna().sort_values("mean_cost", ascending=False, ignore_index=True)


def _count_by_group(complaints: pd.DataFrame, groups: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the complaint rate of every aspect in each of `groups`, whose key is `column`."""
    counts = complaints[["aspect"]].drop_duplicates().merge(groups, how="cross")
    keys = pd.MultiIndex.from_frame(counts[["aspect", column]])
    complaint_counts = count_reviews(complaints, ["aspect", column]).reindex(keys, fill_value=0)
    return add_complaint_rates(counts.assign(complaints=complaint_counts.to_numpy()))


def _select_tested_items(counts: pd.Series) -> pd.Series:
    """Keep the aspects, and the frequent terms whose complaints are not all of their aspect's."""
    is_aspect = counts.index.get_level_values("term") == ""
    aspect_counts = counts.groupby(level="aspect").transform("max")
    return counts[is_aspect | ((counts >= _MIN_TERM_COMPLAINTS) & (counts < aspect_counts))]


def _decide_verdicts(comparisons: pd.DataFrame) -> pd.Series:
    worse, better, unclear = _VERDICTS
    is_significant = comparisons["adjusted_p_value"] <= SIGNIFICANCE_LEVEL
    directions = np.where(comparisons["difference"] > 0, worse, better)
    return pd.Series(np.where(is_significant, directions, unclear), comparisons.index, dtype="str")
