"""The key from which each weight of a copying learner is drawn.

Flax derives a weight's key from its name. The published seeds start from numbered keys instead,
under the same distributions.
"""

import functools

import jax
from flax import traverse_util
from jaxtyping import PRNGKeyArray, PyTree

from compjax.meta.learners.copying.layers import init_kernel
from compjax.meta.learners.copying.lexicon import init_roles
from compjax.meta.learners.copying.translator import init_embedding, init_end
from compjax.ops.lstm import init_layer

# Each with its initializer, and the numbers to fold into the key. Weights not named start at zero.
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
_LSTMS = {"translator/encoder": (0, 1), "translator/memory": (0, 5), "reader": (2,)}  # then depth


def redraw(key: PRNGKeyArray, params: PyTree) -> PyTree:
    def folded(*numbers: int) -> PRNGKeyArray:
        return functools.reduce(jax.random.fold_in, numbers, key)

    flat = traverse_util.flatten_dict(params, sep="/")
    for name, weights in list(flat.items()):
        if name in _ARRAYS:
            initializer, numbers = _ARRAYS[name]
            flat[name] = initializer(folded(*numbers), weights.shape)
        elif name.endswith("/input_kernel"):
            lstm, depth, _ = name.rsplit("/", 2)
            directions, inputs, gates = weights.shape
            layer = init_layer(folded(*_LSTMS[lstm], int(depth)), directions, inputs, gates // 4)
            flat |= {f"{lstm}/{depth}/{field}": value for field, value in layer.items()}
    return traverse_util.unflatten_dict(flat, sep="/")
