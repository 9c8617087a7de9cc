"""How many times each word of a command is copied."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.meta import layers

_LARGEST_LOG = 8.0


def init(key: PRNGKeyArray, role_size: int, width: int) -> PyTree:
    first, second = jax.random.split(key)
    return layers.init_affine(first, role_size, width), layers.init_affine(second, width, 5)


def predict(
    params: PyTree, roles: Float[Array, "batch time role"], valid: Array
) -> Float[Array, "batch time"]:
    """A product of factors: the word's own, and those that reach it from either side.

    By its role alone, each word sends one factor left and one right, and lets those of others pass
    or stops them. Factors that never met in training therefore still multiply.
    """
    outputs = jnp.where(valid[..., None], layers.head(params, roles), 0)
    own, *sides = outputs.transpose(2, 1, 0)

    def pass_on(arriving: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        sent, openness = word
        return sent + jax.nn.sigmoid(3 * openness) * arriving, arriving

    _, from_left = lax.scan(pass_on, jnp.zeros_like(own[0]), (sides[0], sides[1]))
    _, from_right = lax.scan(pass_on, jnp.zeros_like(own[0]), (sides[2], sides[3]), reverse=True)
    return jnp.exp(jnp.minimum(own + from_left + from_right, _LARGEST_LOG)).T


def error(
    budgets: Float[Array, "batch time"],
    copied: Float[Array, "batch time tokens"],
    counts: Float[Array, "batch time"],
) -> Float[Array, ""]:
    """How far, in logarithms, the words that mean a token are from its count in the target."""
    planned = (copied @ copied.mT @ budgets[..., None])[..., 0]
    gaps = jnp.log(planned + 0.1) - jnp.log(counts + 0.1)
    return (copied.sum(axis=2) * jnp.sqrt(gaps**2 + 1e-3)).sum()
