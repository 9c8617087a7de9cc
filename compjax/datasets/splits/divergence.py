"""Measures how much a test set differs from a training set (Keysers et al. 2020).

A split tests compositional generalization if both sets use the same *atoms* (here, words) about
equally often, but combine them into different *compounds* (here, runs of two and three words).
Both are measured by one minus the Chernoff coefficient of the frequencies `P` in the training set
and `Q` in the test set:

    divergence = 1 - sum(P^a Q^(1-a))

Atoms use `a = 0.5`, which asks for equal frequencies. Compounds use `a = 0.1`, so that what counts
is whether a test compound appears in training at all, more than how often.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from compjax.datasets.text.pairs import Pair, Words

# Each holds the lengths of its n-grams, and the exponent `a`.
ATOMS, COMPOUNDS = ((1,), 0.5), ((2, 3), 0.1)
DEFINITIONS = (
    "Atoms are the words of commands and targets, and compounds are runs of two or three words. "
    "A divergence is 1 - sum(train^a test^(1-a)) over their frequencies, with a = 0.5 for atoms "
    "and 0.1 for compounds (Keysers et al. 2020, who count a grammar's rules instead)."
)


def count_ngrams(pairs: Sequence[Pair], orders: Sequence[int]) -> sparse.csr_array:
    """Returns a matrix of counts, with a row for each pair and a column for each n-gram.

    The n-grams of commands and those of targets have separate columns, even if they look the same.
    """

    def grams(words: Words) -> Iterator[Words]:
        for order in orders:
            yield from zip(*(words[start:] for start in range(order)), strict=False)

    sides = []
    for side in zip(*pairs, strict=True):
        ids: dict[Words, int] = {}
        rows = [
            np.array([ids.setdefault(gram, len(ids)) for gram in grams(words)], np.int32)
            for words in side
        ]
        columns, ends = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        ones = np.ones(len(columns), np.float32)
        sides.append(sparse.csr_array((ones, columns, ends), shape=(len(rows), len(ids))))
    counts = sparse.hstack(sides, format="csr")
    counts.sum_duplicates()
    return counts


def chernoff_terms(train: np.ndarray, test: np.ndarray, exponent: float) -> np.ndarray:
    """Returns each n-gram's term of the Chernoff coefficient, given its relative frequencies."""
    return train**exponent * test ** (1 - exponent)


def from_counts(train: np.ndarray, test: np.ndarray, exponent: float) -> float:
    """Returns the divergence of two vectors of n-gram counts, or 0 if the test set has none."""
    if not test.any():
        return 0.0
    train, test = (counts / max(counts.sum(), 1) for counts in (train, test))
    return max(0.0, 1 - float(chernoff_terms(train, test, exponent).sum()))


def divergences(train: Sequence[Pair], test: Sequence[Pair]) -> dict[str, float | None]:
    """Returns the `atom_divergence` and the `compound_divergence` of a split, each from 0 to 1.

    Atoms are the words of commands and targets, and compounds are runs of two or three words. Each
    divergence is `1 - sum(P^a Q^(1-a))`, where `P` and `Q` are the frequencies in the training set
    and the test set, and `a` is 0.5 for atoms and 0.1 for compounds. Keysers et al. 2020 count a
    grammar's rules instead, so their figures are not comparable with these. If every test pair has
    one word on each side, there are no compounds, and the compound divergence is None.

    Args:
        train: The training pairs, each as a command's words and its target's. Duplicates count.
        test: The test pairs, in the same form.

    Examples:
        >>> from compjax import datasets
        >>> train, test = [(("a", "b"), ("X", "Y"))], [(("b", "a"), ("Y", "X"))]
        >>> datasets.divergences(train, test)
        {'atom_divergence': 0.0, 'compound_divergence': 1.0}
    """
    is_test = np.repeat([0.0, 1.0], [len(train), len(test)])
    return _measure_splits([*train, *test], [is_test])[0]


def _measure_splits(
    pairs: Sequence[Pair], masks: Sequence[np.ndarray]
) -> list[dict[str, float | None]]:
    """Measures several splits of the same pairs. Each mask is 1 for test pairs and 0 for others."""
    results: list[dict[str, float | None]] = [{} for _ in masks]
    for name, (orders, exponent) in {"atom": ATOMS, "compound": COMPOUNDS}.items():
        counts = count_ngrams(pairs, orders)
        for result, is_test in zip(results, masks, strict=True):
            train, test = (1 - is_test) @ counts, is_test @ counts
            value = from_counts(train, test, exponent) if test.any() else None
            result[f"{name}_divergence"] = value
    return results


def difficulty(train: Sequence[Pair], test: Sequence[Pair]) -> dict[str, Any]:
    """Measures a split's divergences, and counts the test targets that also appear in training.

    For comparison, it also measures a random split of the same pairs. That split tests the same
    number of distinct commands, and keeps all pairs with the same command together.
    """
    pairs = [*train, *test]
    is_test = np.repeat([0.0, 1.0], [len(train), len(test)])
    commands = sorted({command for command, _ in pairs})
    test_size = len({command for command, _ in test})
    drawn = {commands[i] for i in np.random.default_rng(0).permutation(len(commands))[:test_size]}
    is_drawn = np.array([command in drawn for command, _ in pairs], float)
    given_split, random_split = _measure_splits(pairs, [is_test, is_drawn])
    train_targets = {target for _, target in train}
    return {
        **given_split,
        "random_split": random_split,
        "test_targets_in_training": sum(target in train_targets for _, target in test),
        "definitions": DEFINITIONS,
    }
