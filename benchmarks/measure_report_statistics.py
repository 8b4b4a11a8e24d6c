"""Measure the report's false alarms and power, and check its rating costs against ASAP's labels.

The simulations are seeded. They draw files from the default model's predictions on real shop
reviews, so the numbers of aspects and terms, their rates and their correlations are realistic.

Usage: python measure_report_statistics.py
"""

from typing import Any

import numpy as np
import pandas as pd

from aspectgraph.files import write_json
from aspectgraph.report.aggregation import select_complaints
from aspectgraph.report.comparisons import compare_products, estimate_rating_costs, find_changes
from aspectgraph.report.periods import divide_into_periods
from aspectgraph.report.summarization import summarize_reviews
from run_records import DATA_DIRECTORY, PARAMS, RESULTS_DIRECTORY

SEED = 0
POOL_SIZE = 8000  # the real reviews that the simulated files are drawn from
FILE_COUNT = 500  # per scenario
MONTH_COUNTS = (2, 12)
REVIEWS_PER_MONTH = 500
PRODUCT_COUNT = 10
EARLIER_RATE, RECENT_RATE = 0.05, 0.12
# The (aspect, term) whose rate rises: a whole aspect, or one term of a frequent aspect.
RISING_ITEMS = {"aspect": ("simulated", ""), "term": ("功能", "simulated")}
# ASAP's aspects by category of the default model, as data/general/GUIDELINE.md defines them.
ASAP_COLUMN_PATTERN_BY_CATEGORY = {
    "口味": "Food#Taste",
    "服务": "Service#(Queue|Hospitality|Timely)",
    "价格": "Price#",
    "分量": "Food#Portion",
    "外观": "Food#Appearance",
    "环境": "Ambience#(Decoration|Noise|Space)",
    "卫生": "Ambience#Sanitary",
    "位置": "Location#|Service#Parking",
}
ASAP_NEGATIVE_LABEL = -1


class FileSimulator:
    """Draws files of real reviews whose months and products are assigned at random."""

    def __init__(self) -> None:
        shop_reviews = pd.read_csv(DATA_DIRECTORY / PARAMS["shop_reviews"])
        summary = summarize_reviews(shop_reviews[["review"]].sample(POOL_SIZE, random_state=SEED))
        self._review_numbers = summary.reviews["review_number"].to_numpy()
        self._complaints = select_complaints(summary.opinions)[["review_number", "aspect", "term"]]
        self._generator = np.random.default_rng(SEED)

    def measure_scenario(self, month_count: int) -> dict[Any, float]:
        """Return the percentage of FILE_COUNT files in which each outcome occurs."""
        months = pd.date_range("2026-01-01", periods=month_count, freq="MS")
        dates = pd.Series(months.repeat(REVIEWS_PER_MONTH))
        periods = divide_into_periods(dates, date_unit="day", unit=None)
        is_recent = dates == dates.max()
        outcomes = []
        for _ in range(FILE_COUNT):
            reviews = self._draw_reviews(periods.labels)
            complaints = self._complaints.merge(reviews)
            outcome = {
                "false_change": has_finding(find_changes(complaints, periods.table)),
                "false_product_difference": has_finding(compare_products(complaints, reviews)),
            }
            for name, (aspect, term) in RISING_ITEMS.items():
                rates = np.where(is_recent, RECENT_RATE, EARLIER_RATE)
                added_complaints = reviews[self._generator.random(len(reviews)) < rates]
                changes = find_changes(
                    pd.concat([complaints, added_complaints.assign(aspect=aspect, term=term)]),
                    periods.table,
                )
                verdict = changes.set_index(["aspect", "term"])["verdict"][aspect, term]
                outcome[f"{name}_rise_found"] = verdict == "worse"
            outcomes.append(outcome)
        percentages = (100 * pd.DataFrame(outcomes).mean()).round(1)
        return {"months": month_count, "files": FILE_COUNT, **percentages.to_dict()}

    def _draw_reviews(self, period_labels: pd.Series) -> pd.DataFrame:
        review_count = len(period_labels)
        return pd.DataFrame(
            {
                "review_number": self._generator.choice(self._review_numbers, review_count, False),
                "period": period_labels,
                "product": self._generator.integers(PRODUCT_COUNT, size=review_count).astype(str),
            }
        )


def has_finding(comparisons: pd.DataFrame) -> bool:
    return bool((comparisons["verdict"] != "unclear").any())


def compare_rating_costs() -> dict[str, Any]:
    """Estimate the rating costs on ASAP's test split from predictions, and from its labels."""
    asap = pd.read_csv(DATA_DIRECTORY / "asap/test.csv")
    texts = asap["review"].str.replace(r"(\\+n)+", "\n", regex=True)  # ASAP escapes line breaks
    summary = summarize_reviews(pd.DataFrame({"review": texts, "star": asap["star"]}))
    reviews = summary.reviews
    is_negative = asap.iloc[reviews["review_number"] - 1] == ASAP_NEGATIVE_LABEL
    labelled_complaints = pd.concat(
        reviews[is_negative.filter(regex=pattern).any(axis=1).to_numpy()].assign(aspect=category)
        for category, pattern in ASAP_COLUMN_PATTERN_BY_CATEGORY.items()
    )
    costs = estimate_rating_costs(labelled_complaints, reviews).merge(
        summary.rating_costs, on="aspect", suffixes=("_labelled", "_predicted")
    )
    costs = costs.set_index("aspect").filter(regex="^(mean_)?cost_(labelled|predicted)")
    correlations = costs.corr("spearman").round(2)
    return {
        "reviews": len(reviews),
        "spearman": {
            name: correlations.loc[f"{name}_labelled", f"{name}_predicted"]
            for name in ("mean_cost", "cost")
        },
        "predicted_ranking": summary.rating_costs["aspect"].to_list(),
        "aspects": costs.round(3).to_dict("index"),
    }


def main() -> None:
    simulator = FileSimulator()
    results = {
        "simulations": [simulator.measure_scenario(month_count) for month_count in MONTH_COUNTS],
        "rating_costs": compare_rating_costs(),
    }
    write_json(RESULTS_DIRECTORY / "report_statistics.json", results)


if __name__ == "__main__":
    main()
