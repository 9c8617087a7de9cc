"""The difference of two accuracies, with the uncertainty of both seeds and test items."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from compjax.errors import InputError


class Difference(NamedTuple):
    """The second accuracy less the first, in points.

    Attributes:
        difference: Of the means over seeds.
        interval: Its 95% confidence interval.
        p_value: Two-sided, for no difference.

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

    The noise of single answers is in both kinds of term, and is taken out of the last. The interval
    is Student's, with Satterthwaite's degrees of freedom. One seed shows no spread, so for such a
    method the interval is about that one trained model, and says nothing about the method.

    Args:
        first: Of shape `(seeds, items)`: whether each seed got each item right, or NaN where it was
            not asked.
        second: The same, for the same items. Its seeds are other draws, and any number.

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
    known = [np.isfinite(x) for x in runs]
    return of_verdicts(
        *(Verdicts._make([*np.nonzero(at), x[at]]) for x, at in zip(runs, known, strict=True))
    )


class Verdicts(NamedTuple):
    """A run's answers as flat arrays. Copies of one test item have the same number."""

    seeds: np.ndarray
    items: np.ndarray
    right: np.ndarray


def of_verdicts(first: Verdicts, second: Verdicts) -> Difference:
    """Computes `difference`, in memory that grows only with the number of answers."""
    size = 1 + max(first.items.max(), second.items.max())
    means: list[np.ndarray] = []
    totals: list[np.ndarray] = []
    noise, items = 0.0, size
    for run in (first, second):
        _, seeds, asked = np.unique(run.seeds, return_inverse=True, return_counts=True)
        count, mean = len(asked), np.bincount(seeds, run.right) / asked
        # What each answer adds to the error of its run's mean, summed for each seed and item.
        cells, cell = np.unique(seeds * size + run.items, return_inverse=True)
        errors = np.bincount(cell, (run.right - mean[seeds]) / (count * asked[seeds]))
        total, distinct = np.bincount(cells % size, errors, size), len(np.unique(run.items))
        if count > 1 and len(cells) == count * distinct:  # only the part that differs between seeds
            noise += (
                (np.square(errors).sum() - np.square(total).sum() / count) * count / (count - 1)
            )
        elif count > 1:  # seeds were asked other items, so those are in their spread too
            noise += np.square(errors).sum()
        means, totals, items = [*means, mean], [*totals, total], min(items, distinct)
    by_item = np.square(totals[1] - totals[0]).sum() - noise
    return from_terms(means[0], means[1], max(0.0, by_item), int(items))


def from_terms(first: np.ndarray, second: np.ndarray, by_item: float, items: int) -> Difference:
    """From each seed's share of right answers, and the variance that the items add."""
    from scipy import stats

    # Where all answers agree, the last term leaves about the 3 / N of the rule of three.
    terms = [(x.var(ddof=1) / len(x), len(x) - 1) for x in (first, second) if len(x) > 1]
    terms.append((by_item + 2 / items**2, max(1, items - 1)))
    variance = sum(value for value, _ in terms)
    student = stats.t(variance**2 / sum(value**2 / freedom for value, freedom in terms))
    gap, error = 100 * float(second.mean() - first.mean()), 100 * math.sqrt(variance)
    margin = float(student.ppf(0.975)) * error
    interval = max(-100.0, gap - margin), min(100.0, gap + margin)
    return Difference(gap, interval, float(2 * student.sf(abs(gap) / error)))
