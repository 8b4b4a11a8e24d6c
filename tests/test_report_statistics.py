import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from aspectgraph.report.comparisons import find_changes
from aspectgraph.report.periods import divide_into_periods
from aspectgraph.report.statistics import (
    SIGNIFICANCE_LEVEL,
    adjust_p_values,
    compare_rates,
    compute_wilson_interval,
    fit_linear_regression,
)


def build_dates(count_by_date):
    dates = pd.Series(list(count_by_date), dtype="datetime64[s]")
    return dates.repeat(list(count_by_date.values())).reset_index(drop=True)


@pytest.mark.parametrize(("count", "size"), [(0, 10), (3, 7), (60, 500), (9, 9)])
def test_wilson_interval_matches_scipy(count, size):
    interval = compute_wilson_interval(np.array(count), np.array(size))
    assert interval == pytest.approx(stats.binomtest(count, size).proportion_ci(method="wilson"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(1, 300)] * 4))
def test_single_comparison_is_weighted_fisher_test(cells):
    table = np.reshape(cells, (2, 2))  # (group or rest, event or not)
    increase, decrease = (stats.fisher_exact(table, side).pvalue for side in ("greater", "less"))
    p_values = compare_rates(table[:1, 0], table[:1].sum(1), table.sum(0)[:1], table.sum())
    assert p_values == pytest.approx([min(1, increase / 0.9, decrease / 0.1)])


def test_adjust_p_values_steps_down():
    p_values = np.array([0.04, 0.01, 0.03, 0.6])
    assert adjust_p_values(p_values, np.ones(4)) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    weights = np.array([8, 1, 0.5, 0.5])
    assert adjust_p_values(p_values, weights) == pytest.approx([0.05, 0.05, 0.06, 0.6])


def test_simulated_false_alarms_are_rare_and_rise_is_found():
    generator = np.random.default_rng(0)
    rates = np.concatenate([np.full(21, 0.05), np.full(40, 0.012)])  # of aspects and of terms
    raised_rates = np.concatenate([[0.12], rates[1:]])
    sizes = np.full(len(rates), 500)

    def simulate_findings(recent_rates):
        earlier, recent = generator.binomial(500, rates), generator.binomial(500, recent_rates)
        p_values = compare_rates(recent, sizes, (earlier + recent).clip(1), 1000)
        return p_values <= SIGNIFICANCE_LEVEL

    assert np.mean([simulate_findings(rates).any() for _ in range(300)]) <= 0.05
    assert np.mean([simulate_findings(raised_rates)[0] for _ in range(300)]) >= 0.8


@pytest.mark.slow
def test_shuffled_dates_raise_alarm_in_at_most_5_percent_of_files():
    generator = np.random.default_rng(0)
    dates = build_dates({f"2026-0{month}-15": 500 for month in range(1, 7)})
    periods = divide_into_periods(dates, date_unit="day", unit=None)
    complaints = pd.DataFrame(
        {
            "review_number": generator.integers(len(dates) // 2, size=4000),  # correlates aspects
            "aspect": generator.integers(21, size=4000).astype(str),
            "term": generator.integers(5, size=4000).astype(str),
        }
    )
    alarms = []
    for _ in range(200):
        labels = generator.permutation(periods.labels.to_numpy())[complaints["review_number"]]
        changes = find_changes(complaints.assign(period=labels), periods.table)
        alarms.append((changes["verdict"] != "unclear").any())
    assert np.mean(alarms) <= 0.05


def test_regression_intervals_cover_true_effect_of_correlated_features():
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        cause = generator.random(400) < 0.15
        companion = generator.random(400) < np.where(cause, 0.6, 0.1)
        targets = 5 - cause + generator.normal(size=400) * np.where(cause, 1.2, 0.4)
        estimates, margins = fit_linear_regression(np.column_stack([cause, companion]), targets)
        covered.append(abs(estimates - [-1, 0]) <= margins)
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_regression_gives_no_estimate_for_collinear_features():
    features = np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0]] * 10)
    estimates, _ = fit_linear_regression(features, 5 - features @ [1, 1, 3])
    np.testing.assert_allclose(estimates, [np.nan, np.nan, -3])


@pytest.mark.parametrize(
    ("day_count", "reviews_per_day", "expected_unit"),
    [(1, 50, "day"), (10, 400, "day"), (56, 70, "week"), (181, 17, "month"), (1500, 1, "quarter")],
)
def test_default_period_unit_suits_span_and_volume(day_count, reviews_per_day, expected_unit):
    days = pd.date_range("2024-01-01", periods=day_count)
    dates = build_dates(dict.fromkeys(days, reviews_per_day))
    assert divide_into_periods(dates, date_unit="day", unit=None).unit == expected_unit


@pytest.mark.parametrize(
    ("last_counts", "expected_periods"),
    [
        ({"2026-04-02": 300}, ["2026-04"]),
        ({"2026-04-02": 20}, ["2026-03", "2026-04"]),
        ({"2062-04-02": 1}, ["2026-03", "2062-04"]),  # a typo in the year
    ],
)
def test_small_latest_period_is_joined_with_previous_one(last_counts, expected_periods):
    dates = build_dates({"2026-01-15": 500, "2026-02-15": 500, "2026-03-15": 500} | last_counts)
    periods = divide_into_periods(dates, date_unit="day", unit=None).table
    assert periods.query("is_recent and reviews > 0")["period"].to_list() == expected_periods
