"""Calling NumPy code from a jitted function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

# JAX copies a callback's arguments to the CPU device. XLA copies an array of 100 KiB or more in its
# thread pool, which deadlocks if every thread there is already waiting in a callback. It copies
# smaller arrays on the calling thread, so arguments are passed in pieces below that size.
_PIECE_BYTES = 64 * 1024


def call_on_host(function: Callable[..., PyTree], shapes: PyTree, *arguments: PyTree) -> PyTree:
    """Calls `function` as `jax.pure_callback` does, but cannot deadlock on large arguments.

    `function` receives NumPy arrays. `shapes` gives the shapes and types of its results.
    """
    leaves, structure = jax.tree.flatten(arguments)
    leaf_shapes = [x.shape for x in leaves]

    def in_pieces(x: Any) -> list[Any]:
        step = _PIECE_BYTES // x.dtype.itemsize
        return jnp.split(jnp.ravel(x), list(range(step, x.size, step)))

    def join_and_call(pieces: list[list[Any]]) -> PyTree:
        whole = (
            np.concatenate(x).reshape(shape) for x, shape in zip(pieces, leaf_shapes, strict=True)
        )
        return function(*jax.tree.unflatten(structure, whole))

    return jax.pure_callback(
        join_and_call, shapes, list(map(in_pieces, leaves)), vmap_method="sequential"
    )
