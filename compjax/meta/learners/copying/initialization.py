"""Draws the initial weights of `align` and `fit` from a fixed table of random keys.

Flax derives each weight's key from the name of its module. `redraw` replaces those weights with
draws from the same distributions, whose keys come from the numbers below instead. The published
results and the recorded test values were computed from these keys, so changing a number changes
what every seed gives.
"""

import functools

import jax
from flax import traverse_util
from jaxtyping import PRNGKeyArray, PyTree

from compjax.meta.learners.copying.layers import init_kernel
from compjax.meta.learners.copying.lexicon import init_roles
from compjax.meta.learners.copying.translator import init_embedding, init_end
from compjax.ops.lstm import init_layer

# This table gives each weight its initializer, and the numbers that are folded into its key. The
# biases of dense layers and the prior meanings are not listed, because they start at zero.
_ARRAYS = {
    "translator/end": (init_end, (0, 0)),
    "translator/fertility/0/kernel": (init_kernel, (0, 2, 0)),
    "translator/fertility/1/kernel": (init_kernel, (0, 2, 1)),
    "translator/words/kernel": (init_kernel, (0, 3)),
    "translator/embedding": (init_embedding, (0, 4)),
    "translator/facts/kernel": (init_kernel, (0, 6)),
    "translator/marks/kernel": (init_kernel, (0, 7)),
    "translator/head/0/kernel": (init_kernel, (0, 8)),
    "translator/head/1/kernel": (init_kernel, (0, 9)),
    "usual/roles": (init_roles, (1,)),
    "correction/0/kernel": (init_kernel, (3,)),
    "correction/1/kernel": (init_kernel, (4,)),
}
# Each layer of an LSTM folds in these numbers, and then its depth.
_LSTMS = {"translator/encoder": (0, 1), "translator/memory": (0, 5), "reader": (2,)}


def redraw(key: PRNGKeyArray, params: PyTree) -> PyTree:
    """Returns `params` with every random weight drawn again from its key in the tables above."""

    def key_for(*numbers: int) -> PRNGKeyArray:
        return functools.reduce(jax.random.fold_in, numbers, key)

    flat = traverse_util.flatten_dict(params, sep="/")
    for name, weights in list(flat.items()):
        if name in _ARRAYS:
            initializer, numbers = _ARRAYS[name]
            flat[name] = initializer(key_for(*numbers), weights.shape)
        elif name.endswith("/input_kernel"):  # All weights of this LSTM layer are drawn together.
            lstm, depth, _ = name.rsplit("/", 2)
            directions, inputs, gates = weights.shape
            layer = init_layer(key_for(*_LSTMS[lstm], int(depth)), directions, inputs, gates // 4)
            flat |= {f"{lstm}/{depth}/{field}": value for field, value in layer.items()}
    return traverse_util.unflatten_dict(flat, sep="/")
