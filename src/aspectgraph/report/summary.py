"""The record that holds all of a report's figures."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from aspectgraph.inference.metadata import ModelMetadata

MIN_GROUP_SIZE = 30  # a period or a product with fewer reviews is marked as small
MAX_ASPECTS = 60  # that are charted and compared; a term model extracts thousands
# These categories are verdicts on the whole purchase, and name nothing to fix.
OVERALL_ASPECTS = ("整体", "others_overall_experience", "others_willing_to_consume_again")
EXCLUSION_REASONS = ("placeholder", "repeat", "out_of_range", "refused")  # in order of precedence


class ColumnNotice(NamedTuple):
    """The reason why columns with a promising name were not used."""

    field: str  # date, rating or product
    problem: str  # several, unreadable, date_order or constant
    columns: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReviewSummary:
    """The figures behind the report. docs/report.md lists the columns of each DataFrame.

    Every count is a number of reviews. A DataFrame has no rows if the input lacks the column that
    it needs.

    Attributes:
        overview: One row: the input's rows, those set aside for each reason, and the totals.
        aspects: One row per aspect, by descending complaints.
        terms: One row per aspect and term.
        phrases: One row per aspect, term, polarity and phrase.
        periods: One row per period, including periods without reviews.
        trend: One row per aspect and period.
        changes: One row per aspect or frequent term: the recent periods against the earlier ones.
        rating_costs: One row per aspect: the lower rating that is associated with its complaints.
        products: One row per product and aspect: the product against all the others.
        reviews: One row per counted review.
        opinions: One row per opinion.
        column_by_field: The input columns that supplied the date, the rating and the product.
        notices: The detected columns that were not used.
        period_unit: day, week, month, quarter or year.
        source_name: The names of the input files, or an empty string for a DataFrame.
        model_metadata: None if the opinions were read from a prediction table.
    """

    overview: pd.DataFrame
    aspects: pd.DataFrame
    terms: pd.DataFrame
    phrases: pd.DataFrame
    periods: pd.DataFrame
    trend: pd.DataFrame
    changes: pd.DataFrame
    rating_costs: pd.DataFrame
    products: pd.DataFrame
    reviews: pd.DataFrame
    opinions: pd.DataFrame
    column_by_field: dict[str, str]
    notices: list[ColumnNotice]
    period_unit: str
    source_name: str
    model_metadata: ModelMetadata | None

    def __repr__(self) -> str:
        shapes = [
            f"{name}: {len(value):,} rows"
            for name, value in vars(self).items()
            if isinstance(value, pd.DataFrame)
        ]
        return f"<ReviewSummary {', '.join(shapes)}>"
