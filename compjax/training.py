"""What the two methods' kernels share: key streams, the training state and the scores."""

import zlib
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, PyTree

Hyper = dict[str, Array]
"""Traced scalars by name: rates and loss weights."""


class State(NamedTuple):
    """One seed's training. Every draw follows from `key` and `step`, so `key` never changes."""

    key: PRNGKeyArray
    step: Int[Array, ""]
    params: PyTree
    opt_state: optax.OptState

    def update(self, optimizer: optax.GradientTransformation, grads: PyTree) -> "State":
        updates, opt_state = optimizer.update(grads, self.opt_state, self.params)
        return State(self.key, self.step + 1, optax.apply_updates(self.params, updates), opt_state)


class Scores(NamedTuple):
    """One part of one seed's evaluation."""

    counts: dict[str, tuple[Array, Array]]  # right and total by metric, which add up over parts
    finite: Array  # false where a prediction rests on a NaN or an infinity
    examples: PyTree  # a few test items with their predictions


def stream(key: PRNGKeyArray, name: str, index: ArrayLike = 0) -> PRNGKeyArray:
    """The key for step or sample `index` of a named stream.

    Streams keep draws apart: two learners see the same episodes whatever else they draw, and
    chunks, micro-batches and resuming change nothing.
    """
    named = jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))
    return jax.random.fold_in(named, index)
