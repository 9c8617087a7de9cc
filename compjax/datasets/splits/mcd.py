"""Searches for a split of maximum compound divergence, or MCD (Keysers et al. 2020).

In such a split, the test set uses the same words as the training set, but combines them as
differently as possible. With the measures that `divergence` defines, the search maximizes

    compound divergence - 10 * max(0, atom divergence - 0.02)

It is a local search from several starts. Each round estimates what every pair would gain by moving
to the other set, and swaps the most promising pairs of the two sets.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compjax.datasets.splits import divergence
from compjax.datasets.text.pairs import Pair

_ATOM_LIMIT = 0.02  # Keysers et al. allow this much atom divergence.
_ATOM_PENALTY = 10.0
_STARTS, _ROUNDS = 8, 120


class _Measurement(NamedTuple):
    """One divergence of the current split.

    Attributes:
        divergence: Its value.
        gains: The estimated rise in that value if one pair moved to the other set, for each pair.
        train_counts: How often each n-gram appears in the training set.
    """

    divergence: float
    gains: np.ndarray
    train_counts: np.ndarray


def _measure(counts: sparse.csr_array, exponent: float, is_test: np.ndarray) -> _Measurement:
    train, test = (mask.astype(float) @ counts for mask in (~is_test, is_test))
    train_total, test_total = max(train.sum(), 1), max(test.sum(), 1)
    # These are each n-gram's terms now, and after one occurrence has moved in either direction.
    now, to_test, to_train = (
        divergence.chernoff_terms(
            (train - n).clip(0) / train_total, (test + n).clip(0) / test_total, exponent
        )
        for n in (0, 1, -1)
    )
    # A move also changes both totals, and so every frequency. This is the first-order effect.
    drift = now.sum() * ((1 - exponent) / test_total - exponent / train_total)
    gains = np.where(is_test, counts @ (now - to_train - drift), counts @ (now - to_test + drift))
    return _Measurement(divergence.from_counts(train, test, exponent), gains, train)


def _hold_out_compounds(
    compounds: sparse.csc_array, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws a test set of `size` pairs that holds every occurrence of some random compounds.

    Swaps would not find such a split, because most of the gain comes only when the last occurrence
    of a compound leaves the training set.
    """
    is_test, pair_counts = np.zeros(compounds.shape[0], bool), np.diff(compounds.indptr)
    # In this random order, the compounds that occur in many pairs tend to come first.
    order = np.argsort(rng.exponential(size=len(pair_counts)) / pair_counts)
    room = size
    for column in order[pair_counts[order] <= size][:size]:
        rows = compounds.indices[compounds.indptr[column] : compounds.indptr[column + 1]]
        if (added := (~is_test[rows]).sum()) <= room:
            is_test[rows] = True
            room -= added
    is_test[rng.permutation(np.flatnonzero(~is_test))[:room]] = True
    return is_test


def maximize(pairs: Sequence[Pair], initial: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the mask of the best test set found that leaves every word in the training set.

    The test set has as many pairs as the mask `initial`, which is one of the starts.
    """
    atom_orders, atom_exponent = divergence.ATOMS
    compound_orders, compound_exponent = divergence.COMPOUNDS
    atom_counts = divergence.count_ngrams(pairs, atom_orders)
    compound_counts = divergence.count_ngrams(pairs, compound_orders)
    size, by_compound = initial.sum(), compound_counts.tocsc()
    drawn = [_hold_out_compounds(by_compound, size, rng) for _ in range(_STARTS)]
    best, best_objective = initial, -np.inf
    for is_test in [initial.copy(), *drawn]:
        atom_weight = 1.0
        for swapped_share in np.geomspace(0.03, 0.002, _ROUNDS):
            atoms = _measure(atom_counts, atom_exponent, is_test)
            compounds = _measure(compound_counts, compound_exponent, is_test)
            excess = max(0, atoms.divergence - _ATOM_LIMIT)
            objective = compounds.divergence - _ATOM_PENALTY * excess
            if objective > best_objective and atoms.train_counts.all():
                best, best_objective = is_test.copy(), objective
            # The weight rises while the atom divergence is past its limit, and otherwise falls.
            atom_weight = min(100, atom_weight * (1.15 if excess else 0.9))
            priority = compounds.gains - atom_weight * atoms.gains
            priority += rng.normal(0, 0.2 * priority.std(), len(priority))
            # A pair returns to training first if it has a word that training lacks, and leaves
            # training last if it has a word that is rare there.
            priority[atom_counts @ (atoms.train_counts == 0) > 0] = np.inf
            priority[~is_test & (atom_counts @ (atoms.train_counts <= 2) > 0)] = -np.inf
            swaps = max(1, round(swapped_share * min(size, len(is_test) - size)))
            for rows in [np.flatnonzero(is_test), np.flatnonzero(~is_test)]:
                is_test[rows[np.argsort(-priority[rows])[:swaps]]] ^= True
    return best
