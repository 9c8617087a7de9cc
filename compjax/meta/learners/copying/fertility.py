"""Fertility (Brown et al. 1993): how many times each word of a command is copied."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

OUTPUTS = 5  # a word's own log-factor, and for each side the one that it sends and a gate
_LARGEST_LOG = 8.0  # about 3,000 copies, which is past the longest target
_GATE_GAIN = 3.0  # lets a gate saturate early in training


def multiply(
    outputs: Float[Array, "batch time 5"], valid: Bool[Array, "batch time"]
) -> Float[Array, "batch time"]:
    """A product of factors: the word's own, and those that reach it from either side.

    By its role alone, each word sends one factor left and one right, and lets those of others pass
    or stops them. Factors that never met in training therefore still multiply.
    """
    own, *sides = jnp.where(valid[..., None], outputs, 0).transpose(2, 1, 0)

    def pass_on(arriving: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        sent, gate = word
        return sent + jax.nn.sigmoid(_GATE_GAIN * gate) * arriving, arriving

    _, from_left = lax.scan(pass_on, jnp.zeros_like(own[0]), (sides[0], sides[1]))
    _, from_right = lax.scan(pass_on, jnp.zeros_like(own[0]), (sides[2], sides[3]), reverse=True)
    return jnp.exp(jnp.minimum(own + from_left + from_right, _LARGEST_LOG)).T


def error(
    fertilities: Float[Array, "batch time"],
    copied: Float[Array, "batch time tokens"],
    counts: Float[Array, "batch time"],
) -> Float[Array, ""]:
    """How far, in logarithms, the words that mean a token are from its count in the target."""
    planned = (copied @ copied.mT @ fertilities[..., None])[..., 0]
    gaps = jnp.log(planned + 0.1) - jnp.log(counts + 0.1)  # 0.1 keeps a count of none finite
    return (copied.sum(axis=2) * jnp.sqrt(gaps**2 + 1e-3)).sum()  # a smooth absolute value
