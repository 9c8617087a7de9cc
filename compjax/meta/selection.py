"""Scores a development set during training, and keeps the weights that do best on it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from compjax.experiment import State
from compjax.ops.packing import shared_max


class Best(NamedTuple):
    """The weights that have done best on the development set so far, as kept in `State.best`."""

    params: PyTree
    accuracy: Float[Array, ""]
    step: Int[Array, ""]


def initial_best(state: State) -> Best:
    """Returns the initial weights with an accuracy of -1, which the first check will beat."""
    return Best(state.params, jnp.float32(-1), state.step)


def measure_if_due(
    measure: Callable[[PyTree], Array], state: State, steps: int, checks: int
) -> Float[Array, ""]:
    """Returns `measure(params)` at up to `checks` evenly spaced steps, and NaN at all others.

    The last step of training is always among those that are measured.
    """
    is_due = (steps - state.step) % math.ceil(steps / checks) == 0
    # All seeds under a `vmap` must take the same branch, or else JAX computes both branches.
    return lax.cond(shared_max(is_due), measure, lambda _: jnp.float32(jnp.nan), state.params)


def keep_best(state: State, accuracy: Float[Array, ""], steps: int) -> State:
    """Records the current weights as the best, unless earlier weights had a higher accuracy.

    An accuracy of NaN changes nothing. At the last step, the best weights replace `state.params`.
    """

    def choose(condition: Array, first: PyTree, second: PyTree) -> PyTree:
        return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)

    latest = Best(state.params, accuracy, state.step)
    best = choose(accuracy >= state.best.accuracy, latest, state.best)
    return state._replace(params=choose(state.step == steps, best.params, state.params), best=best)
