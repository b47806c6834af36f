"""The intervals of recall and of false alarms an hour."""

import numpy as np
import pytest
from scipy import stats

from modsed_cli.metrics.rates import rate_with_bounds, recall_with_bounds


def test_evenly_spread_events_get_the_exact_binomial_and_poisson_intervals():
    exact = stats.binomtest(30, 40).proportion_ci(method="exact")
    assert recall_with_bounds(np.full(10, 3), np.full(10, 4)) == pytest.approx((0.75, exact.low, exact.high))
    garwood = stats.chi2.ppf([0.025, 0.975], [2 * 20, 2 * 21]) / 2
    assert rate_with_bounds(np.full(10, 2), np.full(10, 0.5)) == pytest.approx((4, *garwood / 5))


def test_no_false_alarm_in_ten_minutes_allows_22_an_hour():
    assert rate_with_bounds(np.zeros(10), np.full(10, 1 / 60)) == pytest.approx((0, 0, -6 * np.log(0.025)))


def test_the_intervals_hold_where_recordings_differ_and_those_for_independent_events_do_not():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        true, hours = random.integers(5, 30, 25), np.full(25, 0.1)
        found, alarms = random.binomial(true, random.beta(1.2, 0.8, 25)), random.poisson(random.gamma(1, 8, 25))
        pooled = recall_with_bounds(found.sum(keepdims=True), true.sum(keepdims=True))
        intervals = (0.6, recall_with_bounds(found, true)), (80, rate_with_bounds(alarms, hours)), (0.6, pooled)
        covered.append([low <= truth <= high for truth, (_, low, high) in intervals])
    recall, rate, independent = np.mean(covered, 0)
    assert recall > 0.92 and rate > 0.92 and independent < 0.7
