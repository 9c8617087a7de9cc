"""Neighbouring pixels, in arrays whose second axis holds an image's rows one after another."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

Flat = Float[Array, "samples places ..."]


def _beside(grid: Array, axis: int) -> tuple[Array, Array]:
    """The pixels before and after each along that axis. The border repeats itself."""
    padded = jnp.pad(grid, [(1, 1) if n == axis else (0, 0) for n in range(grid.ndim)], "edge")
    size = grid.shape[axis]
    return lax.slice_in_dim(padded, 0, size, axis=axis), lax.slice_in_dim(
        padded, 2, None, axis=axis
    )


def smoothed(values: Flat, row_size: int) -> Flat:
    """A weighted mean over the 3 x 3 pixels about each."""
    grid = values.reshape(len(values), -1, row_size, *values.shape[2:])
    for axis in (1, 2):
        grid = (sum(_beside(grid, axis)) + 2 * grid) / 4
    return grid.reshape(values.shape)


def jittered(key: PRNGKeyArray, values: Flat, row_size: int, kept: int = 0) -> Flat:
    """Shifts each sample by up to a pixel each way, but for the first `kept`."""
    grid = values.reshape(len(values), -1, row_size, *values.shape[2:])
    shifts = jax.random.randint(key, (2, len(grid), *[1] * (grid.ndim - 1)), -1, 2)
    for axis, shift in zip((1, 2), shifts.at[:, :kept].set(0), strict=True):
        before, after = _beside(grid, axis)
        grid = jnp.where(shift < 0, before, jnp.where(shift > 0, after, grid))
    return grid.reshape(values.shape)
