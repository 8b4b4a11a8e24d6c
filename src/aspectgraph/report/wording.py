"""The report's text in one language, shared by the page and the workbook."""

import tomllib
from pathlib import Path

import pandas as pd

from aspectgraph.data.catalogue import GENERAL_NAME, SAMPLE_NAME
from aspectgraph.errors import UserError
from aspectgraph.report import LANGUAGES
from aspectgraph.report.ratings import STAR_COUNT
from aspectgraph.report.summary import (
    EXCLUSION_REASONS,
    OVERALL_ASPECTS,
    ColumnNotice,
    ReviewSummary,
)

ASSETS_DIRECTORY = Path(__file__).with_name("assets")
_OPTION_BY_FIELD = {"date": "--date", "rating": "--rating", "product": "--by"}
_DESCRIPTION_KEY_BY_DATA_NAME = {
    SAMPLE_NAME: "sample_description",
    GENERAL_NAME: "general_description",
}


class Wording:
    """Formats the names and sentences of `summary` in `language`.

    Attributes:
        messages: The message templates by key.
    """

    def __init__(self, summary: ReviewSummary, language: str) -> None:
        self.messages = load_translations("messages.toml", language)
        self._summary = summary
        self._name_by_aspect = load_aspect_display_names(language)

    def format_aspect(self, aspect: str) -> str:
        return self._name_by_aspect.get(aspect, aspect) or self.messages["implicit_term"]

    def format_item(self, aspect: str, term: str) -> str:
        """Return the name of an aspect or, unless `term` is empty, of one of its terms."""
        return " → ".join(filter(None, [self.format_aspect(aspect), term]))

    def format_period_range(self, is_recent: bool) -> str:
        periods = self._summary.periods
        labels = periods.loc[
            (periods["is_recent"] == is_recent) & (periods["reviews"] > 0), "period"
        ]
        return " – ".join(dict.fromkeys([labels.iloc[0], labels.iloc[-1]]))

    def list_findings(self) -> list[str]:
        """Return the leading sentences: the largest change, the top complaint and its cost."""
        findings = [self._describe_largest_change(), self._describe_top_complaint()]
        costs = self._summary.rating_costs
        for cost in costs[costs["cost_low"] > 0].head(1).to_dict("records"):
            findings.append(
                self.messages["top_cost"].format(
                    aspect=self.format_aspect(cost["aspect"]),
                    cost=f"{cost['cost']:.1f}",
                    unit=self.get_rating_unit(),
                )
            )
        return list(filter(None, findings))

    def list_input_notes(self) -> list[str]:
        """Return the sentences on which rows and columns were used, and which were not."""
        totals = self._summary.overview.iloc[0]
        separator = self.messages["list_separator"]
        exclusions = [
            self.messages["exclusion"].format(
                count=f"{totals[reason]:,}", reason=self.messages[reason]
            )
            for reason in EXCLUSION_REASONS
            if totals[reason]
        ]
        notes = [
            self.messages["rows_set_aside" if exclusions else "all_rows_counted"].format(
                row_count=f"{totals['rows']:,}",
                review_count=f"{totals['reviews']:,}",
                excluded_count=f"{totals['rows'] - totals['reviews']:,}",
                exclusions=separator.join(exclusions),
            )
        ]
        for field, column in self._summary.column_by_field.items():
            missing_count = self._summary.reviews[field].isna().sum()
            notes.append(
                self.messages["partial_column" if missing_count else "complete_column"].format(
                    field=self.messages[field], column=column, count=f"{missing_count:,}"
                )
            )
        return notes

    def list_notices(self) -> list[str]:
        return [format_notice(notice, self.messages) for notice in self._summary.notices]

    def describe_model(self) -> str:
        """Return the sentence that states where the opinions come from."""
        metadata = self._summary.model_metadata
        if metadata is None:
            return self.messages["prediction_table_note"]
        description_key = _DESCRIPTION_KEY_BY_DATA_NAME.get(metadata.trained_on)
        # The class counts of any one aspect sum to the number of training reviews, or of terms.
        training_count = sum(metadata.calibration.class_counts[0])
        size_key = (
            "training_review_count" if metadata.task.has_categories else "training_term_count"
        )
        return self.messages["model_note"].format(
            data_name=self.messages[description_key] if description_key else metadata.trained_on,
            data_size=self.messages[size_key].format(count=f"{training_count:,}"),
        )

    def describe_change_method(self) -> str:
        """Return what was compared or, if nothing was, the reason."""
        changes = self._summary.changes
        if changes.empty:
            has_dates = "date" in self._summary.column_by_field
            return self.messages["no_comparison" if has_dates else "no_date_column"]
        return self.messages["changes_note"].format(
            recent_range=self.format_period_range(is_recent=True),
            recent_count=f"{changes['recent_reviews'].iloc[0]:,}",
            earlier_range=self.format_period_range(is_recent=False),
            earlier_count=f"{changes['earlier_reviews'].iloc[0]:,}",
            test_count=len(changes),
        )

    def describe_cost_method(self) -> str:
        """Return how to read the rating costs or, if there are none, the reason."""
        if not self._summary.rating_costs.empty:
            return self.messages["costs_note"]
        has_ratings = "rating" in self._summary.column_by_field
        return self.messages["no_costs" if has_ratings else "no_rating_column"]

    def get_rating_unit(self) -> str:
        return self.messages[
            "points" if self._summary.reviews["rating"].max() > STAR_COUNT else "stars"
        ]

    def _describe_largest_change(self) -> str | None:
        if self._summary.changes.empty:
            return None
        change = self._summary.changes.head(1).to_dict("records")[0]
        return self.messages["top_change" if change["verdict"] == "worse" else "none_worse"].format(
            item=self.format_item(change["aspect"], change["term"]),
            recent_range=self.format_period_range(is_recent=True),
            earlier_rate=format_percent(change["earlier_rate"]),
            recent_rate=format_percent(change["recent_rate"]),
        )

    def _describe_top_complaint(self) -> str:
        aspects = self._summary.aspects.query("complaints > 0").to_dict("records")
        if not aspects:
            return self.messages["no_complaints"]
        aspect = next((row for row in aspects if row["aspect"] not in OVERALL_ASPECTS), aspects[0])
        return self.messages[
            "top_complaint" if aspect is aspects[0] else "top_specific_complaint"
        ].format(
            aspect=self.format_aspect(aspect["aspect"]),
            count=f"{aspect['complaints']:,}",
            percent=format_percent(aspect["complaint_rate"]),
        )


def format_percent(rate: float) -> str:
    """Format `rate` with one decimal. A nonzero rate never prints as 0.0%."""
    if pd.isna(rate):
        return "–"
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.1%}"


def format_notice(notice: ColumnNotice, messages: dict[str, str]) -> str:
    return messages[f"notice_{notice.problem}"].format(
        columns=messages["list_separator"].join(notice.columns),
        field=messages[notice.field],
        option=_OPTION_BY_FIELD[notice.field],
    )


def load_aspect_display_names(language: str) -> dict[str, str]:
    """Map the categories of the catalogue's data sets to their display names in `language`."""
    return load_translations("aspects.toml", language)


def load_translations(file_name: str, language: str) -> dict[str, str]:
    """Read a TOML asset that has one value per language in LANGUAGES, and select `language`."""
    if language not in LANGUAGES:
        raise UserError(f"language must be one of {', '.join(LANGUAGES)}; got {language!r}")
    translations = tomllib.loads((ASSETS_DIRECTORY / file_name).read_text(encoding="utf-8"))
    return {key: values[LANGUAGES.index(language)] for key, values in translations.items()}
