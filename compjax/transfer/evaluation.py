"""Accuracy on seen and unseen combinations, before, along and after the search.

Arrays here have the seen distribution first, and the unseen one second.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from compjax.experiment import Scores
from compjax.ops.rows import find_rows

_PICTURES = 5  # of each distribution


def count(
    path: Int[Array, "2 samples path components"],
    labels: Int[Array, "2 samples components"],
    counted: Bool[Array, "2 samples"],
    seen_combinations: Int[ArrayLike, "combinations components"],
) -> Scores:
    """The shares of a batch, from the labels that were predicted along the search.

    The transfer error rate is the share of errors on unseen combinations that name a seen one.
    """
    is_right = (path == labels[:, :, None]).all(axis=3)
    right = (is_right & counted[..., None]).sum(axis=1)
    total = counted.sum(axis=1)[:, None].repeat(path.shape[2], axis=1)
    looks_seen = find_rows(seen_combinations, path[1]) < np.shape(seen_combinations)[0]
    errors = ~is_right[1] & counted[1, :, None]
    along = {
        "train_accuracy": (right[0], total[0]),
        "test_accuracy": (right[1], total[1]),
        "transfer_error_rate": ((errors & looks_seen).sum(axis=0), errors.sum(axis=0)),
    }
    has_search = path.shape[2] > 1
    ends = {"": -1, "_before_search": 0} if has_search else {"": -1}
    shares = {
        name + suffix: (hits[step], out_of[step])
        for suffix, step in ends.items()
        for name, (hits, out_of) in along.items()
    }
    counts = {name: share for name, share in shares.items() if "accuracy" in name}
    analysis = {name: share for name, share in shares.items() if name not in counts}
    return Scores(counts, analysis, along if has_search else {})


def pictures(
    recover: Callable[[Array, Array], dict[str, Array]],
    x: Float[Array, "2 samples ..."],
    components: Float[Array, "2 samples ..."] | None,
    latents: Float[Array, "2 samples components size"],
) -> dict[str, Any]:
    """The first few samples, their hidden components, and what is recovered of them."""
    x, components, latents = jax.tree.map(lambda y: y[:, :_PICTURES], (x, components, latents))
    recovered = recover(*(y.reshape(-1, *y.shape[2:]) for y in (x, latents)))
    halves = jax.tree.map(lambda y: y.reshape(2, -1, *y.shape[1:]), recovered)
    return {"inputs": x, "components": components, **halves}
