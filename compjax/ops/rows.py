"""Looking a row up in a sorted table."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int


def find_rows(
    table: Int[ArrayLike, "entries size"], rows: Int[Array, "*batch size"]
) -> Int[Array, "*batch"]:
    """Where each row stands in a table in lexicographic order; the table's length if nowhere."""
    entries, count = jnp.asarray(table), np.shape(table)[0]

    def find(row: Array) -> Array:
        def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) // 2
            first = (entries[middle] != row).argmax()
            below = entries[middle, first] < row[first]
            return jnp.where(below, middle + 1, low), jnp.where(below, high, middle)

        found, _ = lax.fori_loop(0, count.bit_length(), halve, (jnp.array(0), jnp.array(count - 1)))
        return jnp.where((entries[found] == row).all(), found, count)

    return jax.vmap(find)(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape[:-1])
