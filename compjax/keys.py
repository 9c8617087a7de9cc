"""Derives random keys from seeds, and converts keys to and from arrays that can be stored."""

import zlib
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

_GENERATOR = "threefry2x32"  # This is JAX's default, and checkpoints assume it.


def stream(key: PRNGKeyArray, name: str, index: ArrayLike = 0) -> PRNGKeyArray:
    """Returns the key for one step or sample of a named stream of random draws.

    A key depends only on the seed, the name and the index. So two learners see the same episodes
    whatever else they draw, and no draw changes when a training is split into chunks or
    micro-batches, or is resumed.

    Args:
        key: A seed's key.
        name: What the draws are for, such as "dropout".
        index: The number of the step or the sample. It is an integer, and may be traced.

    Examples:
        >>> import compjax, jax
        >>> key = jax.random.key(0)
        >>> bool(compjax.stream(key, "noise", 7) == compjax.stream(key, "batches", 7))
        False
    """
    named = jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))
    return jax.random.fold_in(named, index)


def seed_data(seed: int) -> np.ndarray:
    """Returns the raw data of `jax.random.key(seed)`, without using a device."""
    return np.array([0, seed], np.uint32)


def from_data(data: Array | np.ndarray) -> PRNGKeyArray:
    """Returns the key that has this raw data."""
    return jax.random.wrap_key_data(jax.numpy.asarray(data), impl=_GENERATOR)


def seed_key(seed: int) -> PRNGKeyArray:
    return from_data(seed_data(seed))


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(jax.numpy.result_type(x), jax.dtypes.prng_key)


def storable(tree: PyTree) -> PyTree:
    """Replaces each key in a pytree by its raw data, because NumPy cannot hold keys.

    Besides the seed's key, a training state may hold a key in the state of a noisy optimizer.
    """
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


def restored(tree: PyTree, like: PyTree) -> PyTree:
    """Undoes `storable`, by turning raw data into a key wherever `like` has a key."""
    return jax.tree.map(
        lambda x, y: jax.random.wrap_key_data(x, dtype=y.dtype) if _is_key(y) else x, tree, like
    )
