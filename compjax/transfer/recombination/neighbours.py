"""Smoothing and shifting images that are flattened, row by row, into their second axis."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

Flat = Float[Array, "samples places ..."]


def _neighbours(grid: Array, axis: int) -> tuple[Array, Array]:
    """Returns each pixel's predecessor and successor along an axis, repeating the border."""
    padded = jnp.pad(grid, [(1, 1) if n == axis else (0, 0) for n in range(grid.ndim)], "edge")
    size = grid.shape[axis]
    before = lax.slice_in_dim(padded, 0, size, axis=axis)
    after = lax.slice_in_dim(padded, 2, None, axis=axis)
    return before, after


def smoothed(values: Flat, row_size: int) -> Flat:
    """Replaces each pixel with a weighted mean of the 3 x 3 pixels around it."""
    grid = values.reshape(len(values), -1, row_size, *values.shape[2:])
    for axis in (1, 2):
        grid = (sum(_neighbours(grid, axis)) + 2 * grid) / 4
    return grid.reshape(values.shape)


def jittered(key: PRNGKeyArray, values: Flat, row_size: int, kept: int = 0) -> Flat:
    """Shifts each image but the first `kept` by -1, 0 or 1 pixels along each axis."""
    grid = values.reshape(len(values), -1, row_size, *values.shape[2:])
    shifts = jax.random.randint(key, (2, len(grid), *[1] * (grid.ndim - 1)), -1, 2)
    for axis, shift in zip((1, 2), shifts.at[:, :kept].set(0), strict=True):
        before, after = _neighbours(grid, axis)
        grid = jnp.where(shift < 0, before, jnp.where(shift > 0, after, grid))
    return grid.reshape(values.shape)
