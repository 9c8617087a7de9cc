import numpy as np
import pytest

import compjax


def simulate(rng, seeds, items, seed_spread, item_spread, asked):
    """Draws the verdicts of two methods that have the same expected accuracy."""
    shared, runs = rng.normal(0, 2, items), []
    for count in seeds:
        ease = shared + rng.normal(0, item_spread, items) + rng.normal(0, seed_spread, (count, 1))
        right = rng.logistic(size=(count, items)) < ease
        runs.append(np.where(rng.random((count, items)) < asked, right, np.nan))
    return runs


@pytest.mark.parametrize(
    "case",
    [
        ((3, 3), 500, 1.0, 0.0, 1),
        ((5, 5), 100, 0.0, 3.0, 1),
        ((5, 3), 200, 0.3, 2.0, 1),
        ((5, 5), 200, 0.0, 0.0, 1),
        ((5, 5), 300, 0.1, 3.0, 0.4),
        ((1, 1), 300, 0.0, 1.0, 1),
    ],
    ids=["seeds", "items", "both", "neither", "other items for each seed", "one seed"],
)
def test_the_interval_covers_the_truth(case):
    rng = np.random.default_rng(0)
    found = [compjax.difference(*simulate(rng, *case)) for _ in range(400)]
    covers = [each.interval[0] <= 0 <= each.interval[1] for each in found]
    assert 0.92 < np.mean(covers) < 0.992
    assert covers == [each.p_value >= 0.05 for each in found]


def test_pairing_finds_a_small_gain_and_full_agreement_still_has_an_interval():
    first = np.tile(np.arange(1_000) < 500, (3, 1))
    found = compjax.difference(first, np.tile(np.arange(1_000) < 520, (3, 1)))
    assert found.difference == pytest.approx(2) and found.p_value < 1e-3
    same = compjax.difference(np.ones((3, 100)), np.ones((3, 100)))
    assert same.interval == pytest.approx((-2.8, 2.8), abs=0.05)
