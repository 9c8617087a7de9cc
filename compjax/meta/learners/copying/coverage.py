"""Coverage (Tu et al. 2016): the translator's record of which command words it has copied.

To copy a word is to write the target token that it means. Halfway through `walk twice and jump`,
the record may say that `walk` has been copied twice, and was the last word to be copied.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

RECENT = 3  # This many copies are remembered in order. SCAN's longest cycle has two words.


class Coverage(NamedTuple):
    """The record before each of some output `steps`. The axis `time` runs over a command's words.

    Attributes:
        recent: The positions of the last `RECENT` words that were copied, one-hot, latest first.
        counts: How often each word has been copied.
    """

    recent: tuple[Float[Array, "batch steps time"], ...]
    counts: Float[Array, "batch steps time"]

    @classmethod
    def empty(cls, batch: int, time: int) -> "Coverage":
        zeros = jnp.zeros((batch, 1, time))
        return cls((zeros,) * RECENT, zeros)

    def update(
        self, pointer: Float[Array, "batch 1 time"], matches: Float[Array, "batch 1 time"]
    ) -> "Coverage":
        """Returns the record after one more token has been written.

        `matches` is 1 for each word that means this token. The match with the most attention in
        `pointer` counts as copied. If there is no match, the record stays as it is.
        """
        is_copy = matches.any(axis=2)
        position = jnp.where(matches, pointer, -1).argmax(axis=2)
        copied = jnp.where(is_copy[..., None], jax.nn.one_hot(position, matches.shape[2]), 0)
        shifted = zip((copied, *self.recent[:-1]), self.recent, strict=True)
        recent = tuple(jnp.where(is_copy[..., None], new, old) for new, old in shifted)
        return Coverage(recent, self.counts + copied)
