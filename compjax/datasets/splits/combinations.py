"""Splits the combinations of labels into seen ones, which training contains, and unseen ones.

A sample of the transfer method has several components, such as two overlapped digits, and a
*combination* holds one label for each. Each rule here returns whether a combination is seen. Its
argument `classes` gives the number of classes of each component.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np


def has_even_sum(*labels: int) -> bool:
    """Selects the labels with an even sum, as the transfer paper does for `overlap` and `words`."""
    return sum(labels) % 2 == 0


def in_band(classes: tuple[int, ...], first: int, second: int) -> bool:
    """Selects two second labels for each first label `i`: `i` and `i + 1`, wrapping around."""
    return (second - first) % classes[1] < 2


def in_two_blocks(classes: tuple[int, ...], first: int, second: int) -> bool:
    """Selects the labels that are both in the lower half of their classes, or both in the upper."""
    return 2 * first // classes[0] == 2 * second // classes[1]


def split_combinations(
    classes: Sequence[int], is_seen: Callable[..., bool] = has_even_sum
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the seen combinations of labels, and the unseen ones.

    Each array has the shape `(combinations, components)`, and is in lexicographic order.

    Args:
        classes: The number of classes of each component.
        is_seen: A function that takes one label for each component, and returns whether that
            combination is seen. By default, it is seen if the labels have an even sum.

    Examples:
        >>> from compjax import datasets
        >>> seen, unseen = datasets.split_combinations((2, 2))
        >>> seen.tolist(), unseen.tolist()
        ([[0, 0], [1, 1]], [[0, 1], [1, 0]])
    """
    every = list(itertools.product(*map(range, classes)))
    seen = np.array([is_seen(*labels) for labels in every], bool)
    return np.array(every, np.int32)[seen], np.array(every, np.int32)[~seen]
