"""What the two methods' kernels share: key streams, the training state and the scores."""

import zlib
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, PyTree

Hyper = dict[str, Array]
"""Traced scalars by name: rates and loss weights."""

Optimizer: TypeAlias = (
    optax.GradientTransformation | Callable[[Array], optax.GradientTransformation]
)
"""An optimizer as it stands, or a function from the learning rate to one, such as `optax.adam`."""

Share = tuple[Array, Array]
"""A count, and the total that it is out of. Both add up over the parts of an evaluation."""


def at_rate(optimizer: Optimizer, rate: Array) -> optax.GradientTransformation:
    return optimizer(rate) if callable(optimizer) else optimizer


def _is_key(x: Array) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(x), jax.dtypes.prng_key)


def storable(tree: PyTree) -> PyTree:
    """With typed keys as their data, since NumPy cannot hold them. A noisy optimizer has one."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


class State(NamedTuple):
    """One seed's training. Every draw follows from `key` and `step`, so `key` never changes."""

    key: PRNGKeyArray
    step: Int[Array, ""]
    params: PyTree
    opt_state: optax.OptState

    @classmethod
    def start(
        cls, key: PRNGKeyArray, params: PyTree, optimizer: optax.GradientTransformation
    ) -> "State":
        return cls(key, jnp.zeros((), jnp.int32), params, storable(optimizer.init(params)))

    def update(
        self,
        optimizer: optax.GradientTransformation,
        loss_fn: Callable[[PyTree], Array],
        loss: Array,
        grads: PyTree,
    ) -> "State":
        """One step, given the value and the gradient of `loss_fn`, which a line search may call."""
        opt_state = jax.tree.map(
            lambda x, like: jax.random.wrap_key_data(x) if _is_key(like) else x,
            self.opt_state,
            jax.eval_shape(optimizer.init, self.params),
        )
        updates, opt_state = optax.with_extra_args_support(optimizer).update(
            grads, opt_state, self.params, value=loss, grad=grads, value_fn=loss_fn
        )
        params = optax.apply_updates(self.params, updates)
        return State(self.key, self.step + 1, params, storable(opt_state))


class Scores(NamedTuple):
    """One part of one seed's evaluation."""

    counts: dict[str, Share]  # the accuracies
    analysis: dict[str, Share]  # shares that explain them, which may be out of nothing
    search: dict[str, Share]  # shares with one entry for each step of a search
    finite: Array  # false where a prediction rests on a NaN or an infinity
    items: PyTree  # single test items, for examples and pictures


def stream(key: PRNGKeyArray | np.ndarray, name: str, index: ArrayLike = 0) -> PRNGKeyArray:
    """The key for step or sample `index` of a named stream.

    Streams keep draws apart: two learners see the same episodes whatever else they draw, and
    chunks, micro-batches and resuming change nothing.
    """
    named = jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))
    return jax.random.fold_in(named, index)
