"""Binary search for rows in a sorted table, inside a jitted function."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int


def find_rows(
    table: Int[ArrayLike, "entries size"], rows: Int[Array, "*batch size"]
) -> Int[Array, "*batch"]:
    """Returns the index of each row in `table`, or `len(table)` for a row that is absent.

    The table must be sorted lexicographically.
    """
    entries, count = jnp.asarray(table), np.shape(table)[0]

    def find(row: Array) -> Array:
        def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) // 2
            first_difference = (entries[middle] != row).argmax()
            below = entries[middle, first_difference] < row[first_difference]
            return jnp.where(below, middle + 1, low), jnp.where(below, high, middle)

        found, _ = lax.fori_loop(0, count.bit_length(), halve, (jnp.array(0), jnp.array(count - 1)))
        return jnp.where((entries[found] == row).all(), found, count)

    return jax.vmap(find)(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape[:-1])
