"""Splitting images into two halves, and combinations of labels into seen and unseen ones."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np


def has_even_sum(*labels: int) -> bool:
    """The transfer paper's seen combinations for overlap and words."""
    return sum(labels) % 2 == 0


def in_band(classes: tuple[int, ...], first: int, second: int) -> bool:
    """Each first label with two second ones."""
    return (second - first) % classes[1] < 2


def in_two_blocks(classes: tuple[int, ...], first: int, second: int) -> bool:
    """As many as have an even sum, with neighbouring labels together."""
    return 2 * first // classes[0] == 2 * second // classes[1]


def split_combinations(
    classes: Sequence[int], is_seen: Callable[..., bool] = has_even_sum
) -> tuple[np.ndarray, np.ndarray]:
    """The seen combinations of labels, and the unseen ones.

    Each has the shape `(combinations, components)`, and is in lexicographic order.

    Args:
        classes: For each component, the number of its classes.
        is_seen: A function of one label for each component. By default, their sum is even.

    Examples:
        >>> from compjax import datasets
        >>> seen, unseen = datasets.split_combinations((2, 2))
        >>> seen.tolist(), unseen.tolist()
        ([[0, 0], [1, 1]], [[0, 1], [1, 0]])
    """
    every = list(itertools.product(*map(range, classes)))
    seen = np.array([is_seen(*labels) for labels in every], bool)
    return np.array(every, np.int32)[seen], np.array(every, np.int32)[~seen]
