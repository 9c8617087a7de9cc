"""Scoring a development set during training, and keeping the weights that do best on it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from compjax.experiment import State
from compjax.ops.packing import shared_max


class Best(NamedTuple):
    """The weights that have done best on the development set so far. It is a state's `best`."""

    params: PyTree
    accuracy: Float[Array, ""]
    step: Int[Array, ""]


def start(state: State) -> Best:
    """Returns the initial weights with an accuracy of -1, which the first check will beat."""
    return Best(state.params, jnp.float32(-1), state.step)


def check(
    measure: Callable[[PyTree], Array], state: State, steps: int, checks: int
) -> Float[Array, ""]:
    """`measure(params)` at evenly spaced steps, the last among them, and NaN at all others."""
    is_due = (steps - state.step) % -(-steps // checks) == 0
    # Seeds under one `vmap` must take one branch, or else each computes both.
    return lax.cond(shared_max(is_due), measure, lambda _: jnp.float32(jnp.nan), state.params)


def keep_best(state: State, accuracy: Float[Array, ""], steps: int) -> State:
    """Of equals, the later one is kept. The last step puts it in the place of the parameters."""

    def choose(condition: Array, first: PyTree, second: PyTree) -> PyTree:
        return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)

    latest = Best(state.params, accuracy, state.step)
    best = choose(accuracy >= state.best.accuracy, latest, state.best)
    return state._replace(params=choose(state.step == steps, best.params, state.params), best=best)
