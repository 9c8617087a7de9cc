"""Dropout whose mask depends on each token's seed, and not on the token's place in an array."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32


def scramble(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Hashes each 32-bit integer with the finalizer of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def dropout(
    x: Float[Array, "*tokens width"], seeds: UInt32[Array, "*tokens"], rate: float
) -> Float[Array, "*tokens width"]:
    """Zeroes each unit with probability `rate` and rescales the others.

    `seeds` holds a random 32-bit integer for each token, from `jax.random.bits`. A unit's random
    number is a hash of its token's seed and its own index. A token therefore gets the same mask in
    a padded batch as in a packed batch. XLA also fuses this cheap hash into the next operation,
    which it does not do for a draw from `jax.random` for every unit.
    """
    units = jnp.arange(x.shape[-1], dtype=jnp.uint32) * np.uint32(0x9E3779B9)
    keep = scramble(seeds[..., None] + jnp.broadcast_to(units, x.shape)) >= np.uint32(rate * 2**32)
    return jnp.where(keep, x * (1 / (1 - rate)), 0)
