"""Which classes count as common in unlabelled audio, on scores whose rates are known."""

import numpy as np
import pytest

from modsed_cli.training.prevalence import common_classes, relative_rate


def scored(random, rates, frames=40_000):
    on = random.random((frames, len(rates))) < rates
    return np.where(on, random.uniform(0.2, 1, on.shape), random.uniform(0, 0.5, on.shape) ** 3), on


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.3])
def test_the_rate_is_found_although_the_scores_are_low(rate):
    random = np.random.default_rng(0)
    (labelled, on), (unlabelled, _) = scored(random, [0.2]), scored(random, [rate])
    assert relative_rate(labelled.ravel(), on.ravel(), unlabelled.ravel()) == pytest.approx(rate / 0.2, rel=0.15)


@pytest.mark.parametrize(
    ("rates", "common"),
    [([0.1, 0.1, 0], [True] * 3), ([0.002, 0.002, 0], [False] * 3), ([0.1, 0.002, 0], [True, False, True])],
)
def test_each_class_is_judged_by_itself_and_one_with_no_example_as_all_together(rates, common):
    random = np.random.default_rng(0)
    assert common_classes(*scored(random, [0.1, 0.1, 0]), scored(random, rates)[0]) == common
