"""The native charts on the workbook's overview sheet."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from xlsxwriter.utility import quote_sheetname, xl_range_abs

from aspectgraph.report.summary import ReviewSummary
from aspectgraph.report.trend_charts import select_charted_trends
from aspectgraph.report.wording import Wording

_MAX_BARS = 10
_RED, _GREY = "#b5362b", "#a6a6a6"
_LINE_COLORS = (_RED, "#1d6f8b", "#d99a2b", "#555555")
_FIRST_COLUMN_INDEX = 4  # to the right of the overview's text
_WIDTH_PIXELS, _HEIGHT_PIXELS, _GAP_PIXELS = 640, 380, 12


class _Series(NamedTuple):
    name: str
    color: str
    values: pd.Series
    interval: tuple[pd.Series, pd.Series] | None = None  # the lower and upper bounds


class _Chart(NamedTuple):
    title: str
    type: str  # bar or line
    number_format: str
    labels: list[str]
    series: list[_Series]


def add_charts(
    workbook: Any, sheet: Any, summary: ReviewSummary, wording: Wording, headers: dict[str, str]
) -> None:
    """Add the charts to `sheet`.

    Their data is on a sheet of its own, so that sorting or filtering a table leaves them intact.
    """
    data_writer = _ChartDataWriter(workbook.add_worksheet(headers["charts_sheet"]))
    charts = [chart for chart in _define_charts(summary, wording, headers) if chart.labels]
    for index, chart in enumerate(charts):
        position = {"y_offset": index * (_HEIGHT_PIXELS + _GAP_PIXELS), "object_position": 3}
        sheet.insert_chart(
            0, _FIRST_COLUMN_INDEX, _build_chart(workbook, chart, data_writer), position
        )


def _define_charts(
    summary: ReviewSummary, wording: Wording, headers: dict[str, str]
) -> Iterator[_Chart]:
    messages = wording.messages
    changes = summary.changes[summary.changes["verdict"] == "worse"].head(_MAX_BARS)
    yield _Chart(
        title=messages["changes_title"],
        type="bar",
        number_format="0%",
        labels=list(map(wording.format_item, changes["aspect"], changes["term"], strict=True)),
        series=[
            _Series(name=headers[column], color=color, values=changes[column])
            for column, color in [("earlier_rate", _GREY), ("recent_rate", _RED)]
        ],
    )
    aspects = summary.aspects.head(_MAX_BARS)
    yield _Chart(
        title=messages["ranking_title"],
        type="bar",
        number_format="0%",
        labels=list(map(wording.format_aspect, aspects["aspect"])),
        series=[_build_rate_series(headers["complaint_rate"], _RED, aspects)],
    )
    trends = list(select_charted_trends(summary).items())
    yield _Chart(
        title=messages["trend_title"],
        type="line",
        number_format="0%",
        labels=trends[0][1]["period"].to_list() if trends else [],
        series=[
            _build_rate_series(wording.format_aspect(aspect), color, trend)
            for (aspect, trend), color in zip(trends, _LINE_COLORS, strict=False)
        ],
    )
    costs = summary.rating_costs.head(_MAX_BARS)
    cost_interval = costs["mean_cost_low"], costs["mean_cost_high"]
    cost_name = messages["mean_cost_heading"].format(unit=wording.get_rating_unit())
    yield _Chart(
        title=messages["costs_title"],
        type="bar",
        number_format="0.00",
        labels=list(map(wording.format_aspect, costs["aspect"])),
        series=[
            _Series(name=cost_name, color=_RED, values=costs["mean_cost"], interval=cost_interval)
        ],
    )


def _build_rate_series(name: str, color: str, rates: pd.DataFrame) -> _Series:
    interval = rates["rate_low"], rates["rate_high"]
    return _Series(name=name, color=color, values=rates["complaint_rate"], interval=interval)


class _ChartDataWriter:
    """Appends one row per array to `sheet`."""

    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self._row_count = 0
        sheet.hide()

    def write_row(self, values: list[Any]) -> str:
        """Write `values`, leaving a gap for each NaN, and return a reference to their range."""
        for column_index, value in enumerate(values):
            if isinstance(value, str):
                self._sheet.write_string(self._row_count, column_index, value)
            elif pd.notna(value):
                self._sheet.write_number(self._row_count, column_index, value)
        cell_range = xl_range_abs(self._row_count, 0, self._row_count, len(values) - 1)
        self._row_count += 1
        return f"={quote_sheetname(self._sheet.name)}!{cell_range}"


def _build_chart(workbook: Any, definition: _Chart, data_writer: _ChartDataWriter) -> Any:
    chart = workbook.add_chart({"type": definition.type})
    label_range = data_writer.write_row(definition.labels)
    for series in definition.series:
        # The *_data entries are cached values, for viewers that do not resolve references.
        options = {
            "name": data_writer.write_row([series.name]),
            "name_data": [series.name],
            "categories": label_range,
            "categories_data": definition.labels,
            "values": data_writer.write_row(series.values.to_list()),
            "values_data": [value if pd.notna(value) else None for value in series.values],
        }
        chart.add_series(options | _build_series_style(definition.type, series, data_writer))
    is_bar = definition.type == "bar"
    # In a bar chart, xlsxwriter's x axis is the one with the values.
    set_value_axis, set_label_axis = (
        (chart.set_x_axis, chart.set_y_axis) if is_bar else (chart.set_y_axis, chart.set_x_axis)
    )
    gridlines = {"visible": True, "line": {"color": "#e2e2e2"}}
    value_axis = {"num_format": definition.number_format, "major_gridlines": gridlines}
    is_rate = definition.number_format.endswith("%")
    set_value_axis(value_axis | ({"min": 0} if is_rate else {}))
    set_label_axis({"reverse": True, "label_position": "low", "interval_unit": 1} if is_bar else {})
    chart.set_title({"name": definition.title, "name_font": {"size": 12}})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": _WIDTH_PIXELS, "height": _HEIGHT_PIXELS})
    chart.show_hidden_data()
    return chart


def _build_series_style(
    chart_type: str, series: _Series, data_writer: _ChartDataWriter
) -> dict[str, Any]:
    color = {"color": series.color}
    is_bar = chart_type == "bar"
    marker = {"type": "circle", "size": 5, "fill": color, "border": color}
    style: dict[str, Any] = (
        {"fill": color, "gap": 60} if is_bar else {"line": color, "marker": marker}
    )
    if series.interval:
        low, high = series.interval
        style["x_error_bars" if is_bar else "y_error_bars"] = {
            "type": "custom",
            "minus_values": data_writer.write_row((series.values - low).to_list()),
            "plus_values": data_writer.write_row((high - series.values).to_list()),
            "line": {"color": "#333333"} if is_bar else color,
        }
    return style
