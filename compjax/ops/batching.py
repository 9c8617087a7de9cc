"""Mapping over batches, and micro-batches, which keep a CPU's working set in its cache."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree


def map_over(f: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    """`vmap(f)(*batches)`, which for a batch of one adds no axis to the matmuls."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(f)(*batches)
    return jax.tree.map(lambda y: jnp.asarray(y)[None], f(*jax.tree.map(lambda x: x[0], batches)))


def _pieces(batch: PyTree, size: int) -> tuple[PyTree, Array]:
    """Equal pieces, the last filled up with repeats, and which of their samples are real."""
    count = len(jax.tree.leaves(batch)[0])
    index = jnp.arange(-(-count // size) * size).reshape(-1, size)
    return jax.tree.map(lambda x: x[jnp.minimum(index, count - 1)], batch), index < count


def map_batches(f: Callable[[PyTree], PyTree], batch: PyTree, size: int | None) -> PyTree:
    """`f(batch)` for an `f` that treats each sample alone, `size` samples at a time."""
    count = len(jax.tree.leaves(batch)[0])
    if size is None or size >= count:
        return f(batch)
    outputs = lax.map(f, _pieces(batch, size)[0])
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:count], outputs)


def mean_and_grad(
    losses: Callable[[PyTree, PyTree], dict[str, Array]],
    params: PyTree,
    batch: PyTree,
    size: int | None,
) -> tuple[dict[str, Array], PyTree]:
    """The means of per-sample `losses`, and the gradient of the one named "loss"."""
    count = len(jax.tree.leaves(batch)[0])

    def share(piece: PyTree, real: Array) -> tuple[dict[str, Array], PyTree]:
        def total(params: PyTree) -> tuple[Array, dict[str, Array]]:
            means = jax.tree.map(lambda x: x.sum(where=real) / count, losses(params, piece))
            return means["loss"], means

        return jax.grad(total, has_aux=True)(params)[::-1]

    if size is None or size >= count:
        return share(batch, jnp.ones(count, bool))

    def add(sums: PyTree, piece: tuple[PyTree, Array]) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, sums, share(*piece)), None

    pieces = _pieces(batch, size)
    shapes = jax.eval_shape(losses, params, jax.tree.map(lambda x: x[0], pieces[0]))
    zeros = {name: jnp.zeros((), x.dtype) for name, x in shapes.items()}
    return lax.scan(add, (zeros, jax.tree.map(jnp.zeros_like, params)), pieces)[0]
