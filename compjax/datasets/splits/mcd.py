"""The search for a split of maximum compound divergence (Keysers et al. 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from compjax.datasets.splits import divergence
from compjax.datasets.text.pairs import Pair

_ATOM_LIMIT = 0.02  # the atom divergence that they allow
_ATOM_PENALTY = 10.0  # on any more than that, against the compound divergence
_STARTS, _ROUNDS = 8, 120


class _Measure(NamedTuple):
    divergence: float
    gains: np.ndarray  # for each line, in that divergence, were it alone to change sides
    trained: np.ndarray  # how often training has each n-gram


def _measure(counts: sparse.csr_array, exponent: float, held: np.ndarray) -> _Measure:
    train, test = (half.astype(float) @ counts for half in (~held, held))
    totals = max(train.sum(), 1), max(test.sum(), 1)
    now, to_test, to_train = (
        divergence.overlaps(
            (train - n).clip(0) / totals[0], (test + n).clip(0) / totals[1], exponent
        )
        for n in (0, 1, -1)
    )
    # Moving a line also changes both totals, and so every frequency.
    drift = now.sum() * ((1 - exponent) / totals[1] - exponent / totals[0])
    gains = np.where(held, counts @ (now - to_train - drift), counts @ (now - to_test + drift))
    return _Measure(divergence.of_counts(train, test, exponent), gains, train)


def _hold_out_compounds(
    compounds: sparse.csc_array, size: int, rng: np.random.Generator
) -> np.ndarray:
    """All lines of some compounds. Swaps would miss that gain: it comes with the last line."""
    held, holders = np.zeros(compounds.shape[0], bool), np.diff(compounds.indptr)
    order = np.argsort(rng.exponential(size=len(holders)) / holders)  # common ones come early
    for column in order[holders[order] <= size][:size]:
        lines = compounds.indices[compounds.indptr[column] : compounds.indptr[column + 1]]
        if (new := (~held[lines]).sum()) <= size:
            held[lines], size = True, size - new
    held[rng.permutation(np.flatnonzero(~held))[:size]] = True
    return held


def maximize(pairs: Sequence[Pair], best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A better choice of as many test lines as `best` has, which leaves every word in training.

    From each start, it swaps the lines that promise most, fewer in each round. The weight on the
    atom divergence rises while that is past its limit, and falls while it is not.
    """
    kinds = [
        (divergence.count_grams(pairs, orders), exponent)
        for orders, exponent in (divergence.ATOMS, divergence.COMPOUNDS)
    ]
    size, most, by_compound = best.sum(), -np.inf, kinds[1][0].tocsc()
    starts = [best.copy(), *(_hold_out_compounds(by_compound, size, rng) for _ in range(_STARTS))]
    for held in starts:
        weight = 1.0
        for share in np.geomspace(0.03, 0.002, _ROUNDS):
            atoms, compounds = (_measure(*kind, held) for kind in kinds)
            excess = max(0, atoms.divergence - _ATOM_LIMIT)
            objective = compounds.divergence - _ATOM_PENALTY * excess
            if objective > most and atoms.trained.all():
                best, most = held.copy(), objective
            weight = min(100, weight * (1.15 if excess else 0.9))
            promise = compounds.gains - weight * atoms.gains
            promise += rng.normal(0, 0.2 * promise.std(), len(promise))
            promise[kinds[0][0] @ (atoms.trained == 0) > 0] = np.inf
            promise[~held & (kinds[0][0] @ (atoms.trained <= 2) > 0)] = -np.inf
            swapped = max(1, round(share * min(size, len(held) - size)))
            for lines in [np.flatnonzero(held), np.flatnonzero(~held)]:
                held[lines[np.argsort(-promise[lines])[:swapped]]] ^= True
    return best
