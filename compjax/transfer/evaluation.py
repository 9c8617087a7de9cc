"""Counting right answers on seen and unseen combinations, at every step of the search.

The first axis of the arrays here has length 2: index 0 holds samples of seen combinations, and
index 1 holds samples of unseen ones.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from compjax.experiment import Scores
from compjax.ops.rows import find_rows

_PICTURES = 5  # A report shows this many seen samples, and as many unseen ones.


def count(
    path: Int[Array, "2 samples path components"],
    labels: Int[Array, "2 samples components"],
    counted: Bool[Array, "2 samples"],
    seen_combinations: Int[ArrayLike, "combinations components"],
) -> Scores:
    """Counts the right answers in a batch, before, during and after the search.

    A sample is right only if all its labels are. The *transfer error rate* is the share of the
    errors on unseen combinations in which the prediction is a seen combination.

    Args:
        path: The predicted labels before the search and after each of its steps.
        labels: The true labels.
        counted: Whether each sample counts. Samples that only fill up the last batch do not.
        seen_combinations: The combinations in the training set, in lexicographic order.
    """
    is_right = (path == labels[:, :, None]).all(axis=3)
    right = (is_right & counted[..., None]).sum(axis=1)
    total = counted.sum(axis=1)[:, None].repeat(path.shape[2], axis=1)
    # `find_rows` returns the table's length for a row that the table lacks.
    looks_seen = find_rows(seen_combinations, path[1]) < np.shape(seen_combinations)[0]
    errors = ~is_right[1] & counted[1, :, None]
    by_step = {
        "train_accuracy": (right[0], total[0]),
        "test_accuracy": (right[1], total[1]),
        "transfer_error_rate": ((errors & looks_seen).sum(axis=0), errors.sum(axis=0)),
    }
    has_search = path.shape[2] > 1
    ends = {"": -1, "_before_search": 0} if has_search else {"": -1}
    shares = {
        name + suffix: (hits[step], out_of[step])
        for suffix, step in ends.items()
        for name, (hits, out_of) in by_step.items()
    }
    counts = {name: share for name, share in shares.items() if "accuracy" in name}
    analysis = {name: share for name, share in shares.items() if name not in counts}
    return Scores(counts, analysis, by_step if has_search else {})


def pictures(
    recover: Callable[[Array, Array], dict[str, Array]],
    x: Float[Array, "2 samples ..."],
    components: Float[Array, "2 samples ..."] | None,
    latents: Float[Array, "2 samples components size"],
) -> dict[str, Any]:
    """Returns the first few samples, their true components, and what the model recovers of them."""
    x, components, latents = jax.tree.map(lambda y: y[:, :_PICTURES], (x, components, latents))
    recovered = recover(*(y.reshape(-1, *y.shape[2:]) for y in (x, latents)))
    recovered = jax.tree.map(lambda y: y.reshape(2, -1, *y.shape[1:]), recovered)
    return {"inputs": x, "components": components, **recovered}
