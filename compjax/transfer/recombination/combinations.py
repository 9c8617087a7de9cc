"""Which combinations of labels a training set has, and which of them it can spare for a trial."""

import itertools
from collections.abc import Callable

import numpy as np

Labels = np.ndarray  # of shape (samples, components)

_WITHHELD_SHARE = 0.2
_LEAST_PARTNERS = 3


def _pairs(labels: Labels, which: tuple[int, int]) -> np.ndarray:
    """One number for each row's labels of those two components."""
    return labels[:, which[0]].astype(np.int64) << 32 | labels[:, which[1]]


def are_familiar(labels: Labels, known: Labels) -> np.ndarray:
    """Whether every two labels of a row occur together among the known ones."""
    familiar = np.ones(len(labels), bool)
    for which in itertools.combinations(range(labels.shape[1]), 2):
        familiar &= np.isin(_pairs(labels, which), _pairs(known, which))
    return familiar


def familiar_share(known: Labels) -> float:
    """Of all combinations of the known classes."""
    rng = np.random.RandomState(0)
    drawn = np.stack([rng.choice(np.unique(column), 10_000) for column in known.T], axis=1)
    return float(are_familiar(drawn, known).mean())


def withhold(known: Labels) -> Callable[[Labels], np.ndarray]:
    """Picks up to a fifth of the pairs of two components, and tells the rows that have one.

    Every label keeps three partners, so from a sparse set none is picked.
    """
    which = max(
        itertools.combinations(range(known.shape[1]), 2),
        key=lambda which: len(np.unique(_pairs(known, which))),
    )
    pairs = np.random.RandomState(0).permutation(np.unique(known[:, which], axis=0))
    of_first, of_second = map(np.bincount, pairs.T)
    picked: list[int] = []
    for row, (first, second) in enumerate(pairs):
        has_room = len(picked) < _WITHHELD_SHARE * len(pairs)
        if has_room and min(of_first[first], of_second[second]) > _LEAST_PARTNERS:
            of_first[first] -= 1
            of_second[second] -= 1
            picked.append(row)
    return lambda labels: np.isin(_pairs(labels, which), _pairs(pairs[picked], (0, 1)))
