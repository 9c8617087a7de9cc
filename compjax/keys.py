"""Random keys: a seed's, its named streams, and keys as arrays that can be stored."""

import zlib
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

_GENERATOR = "threefry2x32"  # JAX's default, which checkpoints assume


def stream(key: PRNGKeyArray, name: str, index: ArrayLike = 0) -> PRNGKeyArray:
    """The key for one step or sample of a named stream of draws.

    Streams keep draws apart: two learners see the same episodes whatever else they draw, and
    chunks, micro-batches and resuming change nothing.

    Args:
        key: A seed's key.
        name: What the draws are for.
        index: The step or the sample: a whole number, which may be traced.

    Examples:
        >>> import compjax, jax
        >>> key = jax.random.key(0)
        >>> bool(compjax.stream(key, "noise", 7) == compjax.stream(key, "batches", 7))
        False
    """
    named = jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))
    return jax.random.fold_in(named, index)


def seed_data(seed: int) -> np.ndarray:
    """The data of `jax.random.key(seed)`, made on the host."""
    return np.array([0, seed], np.uint32)


def from_data(data: Array | np.ndarray) -> PRNGKeyArray:
    return jax.random.wrap_key_data(jax.numpy.asarray(data), impl=_GENERATOR)


def seed_key(seed: int) -> PRNGKeyArray:
    return from_data(seed_data(seed))


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(jax.numpy.result_type(x), jax.dtypes.prng_key)


def storable(tree: PyTree) -> PyTree:
    """With each key as its data, since NumPy cannot hold keys. A noisy optimizer has one too."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


def restored(tree: PyTree, like: PyTree) -> PyTree:
    """The inverse of `storable`: with keys wherever `like` has them."""
    return jax.tree.map(
        lambda x, y: jax.random.wrap_key_data(x, dtype=y.dtype) if _is_key(y) else x, tree, like
    )
