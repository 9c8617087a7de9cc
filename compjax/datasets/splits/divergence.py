"""How far apart two sets of pairs are, in their atoms and in their compounds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from compjax.datasets.text.pairs import Pair, Words

# The orders of the n-grams, and the Chernoff coefficient's exponent on the training distribution.
ATOMS, COMPOUNDS = ((1,), 0.5), ((2, 3), 0.1)
DEFINITIONS = (
    "Atoms are the words of commands and of targets, and compounds their runs of two and three. "
    "A divergence is 1 - sum(train^a test^(1-a)) over their frequencies, with a = 0.5 for atoms "
    "and 0.1 for compounds (Keysers et al. 2020, who count a grammar's rules instead)."
)


def count_grams(pairs: Sequence[Pair], orders: Sequence[int]) -> sparse.csr_array:
    """For each pair, how often it has each n-gram. The two sides share none."""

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


def overlaps(train: Any, test: Any, exponent: float) -> Any:
    """The terms of the Chernoff coefficient, from frequencies."""
    return train**exponent * test ** (1 - exponent)


def of_counts(train: np.ndarray, test: np.ndarray, exponent: float) -> float:
    if not test.any():
        return 0.0
    shares = (counts / max(counts.sum(), 1) for counts in (train, test))
    return max(0.0, 1 - float(overlaps(next(shares), next(shares), exponent).sum()))


def divergences(train: Sequence[Pair], test: Sequence[Pair]) -> dict[str, float | None]:
    """The `atom_divergence` and the `compound_divergence` of a split, each from 0 to 1.

    Atoms are the words of commands and of targets, and compounds their runs of two and three. Each
    divergence is `1 - sum(P^a Q^(1-a))`, for the frequencies `P` in training and `Q` in the test,
    with `a` 0.5 for atoms and 0.1 for compounds. Keysers et al. 2020 count a grammar's rules
    instead, so their figures do not compare with these. Where every test line is one word on each
    side, there are no compounds, and their divergence is None.

    Args:
        train: Pairs of a command's words and its target's. Duplicates count.
        test: The same.

    Examples:
        >>> from compjax import datasets
        >>> train, test = [(("a", "b"), ("X", "Y"))], [(("b", "a"), ("Y", "X"))]
        >>> datasets.divergences(train, test)
        {'atom_divergence': 0.0, 'compound_divergence': 1.0}
    """
    (found,) = _of_splits([*train, *test], [np.repeat([0.0, 1.0], [len(train), len(test)])])
    return found


def _of_splits(pairs: Sequence[Pair], masks: Sequence[np.ndarray]) -> list[dict[str, float | None]]:
    """Measures several splits of the same lines. A mask is 1 for a test line, and else 0."""
    found: list[dict[str, float | None]] = [{} for _ in masks]
    for name, (orders, exponent) in {"atom": ATOMS, "compound": COMPOUNDS}.items():
        counts = count_grams(pairs, orders)
        for each, is_test in zip(found, masks, strict=True):
            train, test = (1 - is_test) @ counts, is_test @ counts
            each[f"{name}_divergence"] = of_counts(train, test, exponent) if test.any() else None
    return found


def difficulty(train: Sequence[Pair], test: Sequence[Pair]) -> dict[str, Any]:
    """Measures a split's divergences, those of a random split of its lines, and its shared targets.

    The random split tests as many distinct commands, and keeps the lines of one command together.
    """
    pairs = [*train, *test]
    commands = sorted({command for command, _ in pairs})
    drawn = np.random.default_rng(0).permutation(len(commands))[: len({x for x, _ in test})]
    tested = {commands[number] for number in drawn}
    masks = (
        np.repeat([0.0, 1.0], [len(train), len(test)]),
        np.array([x in tested for x, _ in pairs]),
    )
    own, at_random = _of_splits(pairs, [mask.astype(float) for mask in masks])
    targets = {target for _, target in train}
    shared = sum(target in targets for _, target in test)
    return {
        **own,
        "random_split": at_random,
        "test_targets_in_training": shared,
        "definitions": DEFINITIONS,
    }
