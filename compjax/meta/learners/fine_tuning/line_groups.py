"""Divides the training lines into groups of nearly equal total length.

A compiled program has fixed shapes, so every line would be padded to the longest. If instead each
row of a batch holds one group of lines, long and short together, hardly any padding is left. A
batch draws whole groups, and every line is in one group, so all lines stay equally likely.
"""

import numpy as np

_ROUNDS = 400  # Each round offers every group one exchange of lines with another.
_ATTENTION_SHARE = 1 / 1_500  # Attending to one more position costs about this share of a token.


def balanced_groups(lengths: np.ndarray, size: int) -> np.ndarray:
    """Returns line numbers of shape `(groups, size)`, given the lengths of shape `(lines, 2)`.

    If `size` does not divide the number of lines, a small set is repeated until it does, and a
    large one has a few of its lines twice.
    """
    rng, count = np.random.default_rng(0), len(lengths)
    total = np.lcm(count, size) if count < 1_000 else count + -count % size
    lines = np.resize(rng.permutation(count), total)
    # The search starts by dealing out the lines in order of length, back and forth.
    dealt = lines[np.argsort(lengths[lines].sum(axis=1), kind="stable")].reshape(size, -1)
    dealt[1::2] = dealt[1::2, ::-1]
    groups, weights = dealt.T.copy(), 1 / lengths.mean(axis=0) / size
    sums = lengths[groups].sum(axis=1)

    def cost(totals: np.ndarray) -> np.ndarray:
        return ((totals * weights) ** 8 / weights).sum(axis=1)  # The longest rows matter most.

    for _ in range(_ROUNDS * (size > 1)):
        a, b = rng.permutation(len(groups))[: len(groups) // 2 * 2].reshape(2, -1)
        i, j = rng.integers(size, size=(2, len(a)))
        moved = lengths[groups[b, j]] - lengths[groups[a, i]]
        helps = cost(sums[a] + moved) + cost(sums[b] - moved) < cost(sums[a]) + cost(sums[b])
        a, b, i, j, moved = (x[helps] for x in (a, b, i, j, moved))
        groups[a, i], groups[b, j] = groups[b, j], groups[a, i]
        sums[a] += moved
        sums[b] -= moved
    return groups


def cheapest_groups(lengths: np.ndarray, batch_size: int) -> np.ndarray:
    """Returns the groups, of a size that divides `batch_size`, that cost the least per line."""

    def cost(groups: np.ndarray) -> float:
        widths = lengths[groups].sum(axis=1).max(axis=0)
        return float((widths * (1 + _ATTENTION_SHARE * widths)).sum() / groups.shape[1])

    sizes = [size for size in range(1, min(batch_size, 16) + 1) if batch_size % size == 0]
    return min((balanced_groups(lengths, size) for size in sizes), key=cost)
