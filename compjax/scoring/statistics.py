"""Estimates the difference of two accuracies, with the uncertainty from seeds and test items."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from compjax.errors import InputError


class Difference(NamedTuple):
    """The second accuracy minus the first, in percentage points.

    Attributes:
        difference: The difference between the two means over seeds.
        interval: The 95% confidence interval of that difference.
        p_value: The two-sided p-value for the hypothesis that the methods are equally accurate.

    Examples:
        >>> import compjax
        >>> compjax.difference([[1, 0], [0, 1]], [[1, 0], [0, 1]]).p_value
        1.0
    """

    difference: float
    interval: tuple[float, float]
    p_value: float


def difference(
    first: Float[ArrayLike, "seeds items"], second: Float[ArrayLike, "other_seeds items"]
) -> Difference:
    """Compares two methods, taking both their seeds and the test items as random draws.

    ```
    variance = var(first's seeds) / S + var(second's seeds) / T + var(items' differences) / N
    ```

    Here the methods have `S` and `T` seeds, and there are `N` items. The noise of single answers
    would be counted in both the seed terms and the item term, so it is subtracted from the item
    term. The interval uses Student's t distribution, with Satterthwaite's degrees of freedom.

    A method with one seed shows no spread between seeds. The interval then describes that one
    trained model, and says nothing about the method.

    Args:
        first: Whether each seed of the first method got each item right, with the shape
            `(seeds, items)`. NaN marks an item on which a seed was not tested.
        second: The verdicts of the second method on the same items. Its seeds are independent of
            the first method's, and their number may differ.

    Examples:
        >>> import compjax, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> found = compjax.difference(rng.random((5, 1000)) < 0.6, rng.random((3, 1000)) < 0.7)
        >>> found.interval[0] < 10 < found.interval[1], found.p_value < 0.05
        (True, True)
    """
    runs = [np.asarray(x, float) for x in (first, second)]
    if any(x.ndim != 2 or not x.size for x in runs) or runs[0].shape[1] != runs[1].shape[1]:
        raise InputError("Give two arrays of the shape (seeds, items), with the same items.")

    def verdicts(right: np.ndarray) -> Verdicts:
        seeds, items = np.nonzero(np.isfinite(right))
        return Verdicts(seeds, items, right[seeds, items])

    return difference_from_verdicts(*map(verdicts, runs))


class Verdicts(NamedTuple):
    """A run's answers as flat arrays, with one entry for each answer.

    Attributes:
        seeds: The seed that gave the answer.
        items: The number of the test item. All copies of a repeated item have the same number.
        right: Whether the answer was right.
    """

    seeds: np.ndarray
    items: np.ndarray
    right: np.ndarray


def difference_from_verdicts(first: Verdicts, second: Verdicts) -> Difference:
    """Computes `difference`, in memory that grows only with the number of answers."""
    size = 1 + max(first.items.max(), second.items.max())
    accuracies, item_residuals = [], []
    noise, fewest_items = 0.0, size
    for run in (first, second):
        _, seeds, answer_counts = np.unique(run.seeds, return_inverse=True, return_counts=True)
        seed_count, item_count = len(answer_counts), len(np.unique(run.items))
        accuracy = np.bincount(seeds, run.right) / answer_counts
        # A residual is what an answer adds to the error of its run's mean. Residuals are summed in
        # each cell, which is one seed's answers to one item, and then over the seeds for each item.
        cells, cell_of_answer = np.unique(seeds * size + run.items, return_inverse=True)
        residuals = (run.right - accuracy[seeds]) / (seed_count * answer_counts[seeds])
        by_cell = np.bincount(cell_of_answer, residuals)
        by_item = np.bincount(cells % size, by_cell, size)
        if seed_count > 1 and len(cells) == seed_count * item_count:
            # All seeds had the same items, so the seed term holds only what differs between seeds.
            within_items = np.square(by_cell).sum() - np.square(by_item).sum() / seed_count
            noise += within_items * seed_count / (seed_count - 1)
        elif seed_count > 1:
            # The seeds had different items, so the seed term holds the items' variance too.
            noise += np.square(by_cell).sum()
        accuracies.append(accuracy)
        item_residuals.append(by_item)
        fewest_items = min(fewest_items, item_count)
    item_variance = np.square(item_residuals[1] - item_residuals[0]).sum() - noise
    return difference_from_accuracies(
        accuracies[0], accuracies[1], max(0.0, item_variance), int(fewest_items)
    )


def difference_from_accuracies(
    first: np.ndarray, second: np.ndarray, by_item: float, items: int
) -> Difference:
    """Computes `difference` from each seed's accuracy and the item term of the variance.

    Args:
        first: The share of right answers, from 0 to 1, for each seed of the first method.
        second: That share for each seed of the second method.
        by_item: The variance that the choice of test items adds to the difference.
        items: The number of test items.
    """
    from scipy import stats

    # Each term is a variance with its degrees of freedom.
    terms = [(x.var(ddof=1) / len(x), len(x) - 1) for x in (first, second) if len(x) > 1]
    # If all answers agree, the added 2 / N² still leaves a margin of about 3 / N, which is the 95%
    # bound on the rate of an event that N trials never showed (the rule of three).
    terms.append((by_item + 2 / items**2, max(1, items - 1)))
    variance = sum(value for value, _ in terms)
    student = stats.t(variance**2 / sum(value**2 / freedom for value, freedom in terms))
    gap, error = 100 * float(second.mean() - first.mean()), 100 * math.sqrt(variance)
    margin = float(student.ppf(0.975)) * error
    interval = max(-100.0, gap - margin), min(100.0, gap + margin)
    return Difference(gap, interval, float(2 * student.sf(abs(gap) / error)))
