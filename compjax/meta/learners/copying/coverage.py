"""Coverage (Tu et al. 2016): what copying has left behind."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

RECENT = 3  # copies that are remembered in order; SCAN's longest cycle has two


class Coverage(NamedTuple):
    """Before each of some steps, and for each word of the command."""

    recent: tuple[Float[Array, "batch steps time"], ...]  # the last copies, one-hot, latest first
    used: Float[Array, "batch steps time"]  # how often it has been copied

    @classmethod
    def empty(cls, batch: int, time: int) -> "Coverage":
        nothing = jnp.zeros((batch, 1, time))
        return cls((nothing,) * RECENT, nothing)

    def after(
        self, pointer: Float[Array, "batch 1 time"], meant: Float[Array, "batch 1 time"]
    ) -> "Coverage":
        """Marks the word that means the token, if any does. Among several, the pointer decides."""
        is_copy, place = meant.any(axis=2), jnp.where(meant, pointer, -1).argmax(axis=2)
        word = jnp.where(is_copy[..., None], jax.nn.one_hot(place, meant.shape[2]), 0)
        moved = zip((word, *self.recent), self.recent, strict=False)
        recent = tuple(jnp.where(is_copy[..., None], new, old) for new, old in moved)
        return Coverage(recent, self.used + word)
