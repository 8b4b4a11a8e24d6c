"""The reviews and opinions that the page embeds for its filters and its review dialog."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from aspectgraph.report.summary import MAX_ASPECTS, ReviewSummary
from aspectgraph.schema import POLARITIES


class PageIndex:
    """Numbers the aspects, terms, phrases, periods and products that the page refers to.

    The `data-*` attributes in report.html and the arrays that data.js reads share these indices.
    """

    def __init__(self, summary: ReviewSummary) -> None:
        self._summary = summary
        self.aspects = summary.aspects.head(MAX_ASPECTS)
        self.terms = self._select_listed_aspects(summary.terms)
        self.phrases = self._select_listed_aspects(summary.phrases)
        self.product_names = summary.reviews["product"].value_counts().index.to_list()
        self.index_by_aspect = _number_keys(self.aspects["aspect"])
        self.index_by_term = _number_keys(
            zip(self.terms["aspect"], self.terms["term"], strict=True)
        )
        self.index_by_period = _number_keys(summary.periods["period"])
        self.index_by_product = _number_keys(self.product_names)

    def find_phrase_indices(self, opinions: pd.DataFrame) -> list[int]:
        return _find_rows(opinions, self.phrases, ["aspect", "term", "polarity", "phrase"])

    def build_script_data(self) -> dict[str, Any]:
        """Return one array per column, which is smaller and faster to parse than records."""
        reviews = self._summary.reviews
        opinions = self._select_listed_aspects(self._summary.opinions)
        return {
            "productNames": self.product_names,
            "periodNames": list(self.index_by_period),
            "terms": {
                "name": self.terms["term"].to_list(),
                "aspect": _find_rows(self.terms, self.aspects, ["aspect"]),
            },
            "phrases": {
                "name": self.phrases["phrase"].to_list(),
                "term": _find_rows(self.phrases, self.terms, ["aspect", "term"]),
                "polarity": list(map(POLARITIES.index, self.phrases["polarity"])),
            },
            "reviews": {
                "number": reviews["review_number"].to_list(),
                "text": reviews["text"].to_list(),
                "date": _list_values(reviews["date"].dt.strftime("%Y-%m-%d")),
                "rating": _list_values(reviews["rating"]),
                "period": _find_indices(reviews["period"], self.index_by_period),
                "product": _find_indices(reviews["product"], self.index_by_product),
            },
            "opinions": {  # sorted by review
                "review": _find_rows(opinions, reviews, ["review_number"]),
                "phrase": self.find_phrase_indices(opinions),
                "start": opinions["start"].to_list(),
                "end": opinions["end"].to_list(),
                "confidence": _list_values((100 * opinions["confidence"]).round().astype("Int64")),
            },
        }

    def _select_listed_aspects(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["aspect"].isin(self.aspects["aspect"])].reset_index(drop=True)


def _number_keys[Key](keys: Iterable[Key]) -> dict[Key, int]:
    return {key: index for index, key in enumerate(keys)}


def _find_rows(frame: pd.DataFrame, target: pd.DataFrame, key_columns: list[str]) -> list[int]:
    """Return, for each row of `frame`, the position of the row in `target` with the same key."""
    positions = target[key_columns].assign(position=range(len(target)))
    return frame[key_columns].merge(positions, how="left")["position"].to_list()


def _find_indices(values: pd.Series, index_by_value: dict[str, int]) -> list[int | None]:
    return list(map(index_by_value.get, values.to_list()))


def _list_values(values: pd.Series) -> list[Any]:
    """Convert missing values to None, because JSON has no NaN."""
    return values.astype(object).where(values.notna(), None).to_list()
