"""Maps and sums over a batch, either all at once or in micro-batches.

On a CPU, a large batch is faster in small pieces, because their activations stay in the cache.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree


def map_over(f: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    """Returns `vmap(f)(*batches)`. A batch of size 1 skips `vmap`, so matmuls gain no axis."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(f)(*batches)
    return jax.tree.map(lambda y: jnp.asarray(y)[None], f(*jax.tree.map(lambda x: x[0], batches)))


def even_size(count: int, most: int) -> int:
    """Returns the least size that divides `count` samples into as few groups as `most` does."""
    return math.ceil(count / math.ceil(count / most))


def sum_sequentially(f: Callable[..., PyTree], *batches: Array) -> PyTree:
    """Computes `f(*batches)` one sample at a time. `f` must return a sum over its samples."""
    if len(batches[0]) == 1:
        return f(*batches)
    return _sum_over(f, [batch[:, None] for batch in batches])


def _sum_over(f: Callable[..., PyTree], pieces: Sequence[PyTree]) -> PyTree:
    """Adds up the results of `f` over the leading axis of its arguments, in a scan."""
    traced_once = jax.jit(f)
    shapes = traced_once.eval_shape(*jax.tree.map(lambda x: x[0], pieces))

    def add(sums: PyTree, piece: Sequence[PyTree]) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, sums, traced_once(*piece)), None

    return lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), pieces)[0]


def _micro_batches(batch: PyTree, size: int) -> tuple[PyTree, Array]:
    """Cuts a batch into micro-batches of `size`, and returns them with a mask of the real samples.

    The last micro-batch is padded with copies of the last sample.
    """
    count = len(jax.tree.leaves(batch)[0])
    index = jnp.arange(-(-count // size) * size).reshape(-1, size)
    return jax.tree.map(lambda x: x[jnp.minimum(index, count - 1)], batch), index < count


def map_batches(f: Callable[[PyTree], PyTree], batch: PyTree, size: int | None) -> PyTree:
    """Computes `f(batch)` in micro-batches of `size`. `f` must treat samples independently."""
    count = len(jax.tree.leaves(batch)[0])
    if size is None or size >= count:
        return f(batch)
    outputs = lax.map(f, _micro_batches(batch, size)[0])
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:count], outputs)


def mean_and_grad(
    losses: Callable[[PyTree, PyTree], dict[str, Array]],
    params: PyTree,
    batch: PyTree,
    size: int | None,
) -> tuple[dict[str, Array], PyTree]:
    """Returns the batch mean of each loss, and the gradient of the mean of the entry "loss".

    `losses(params, batch)` returns named losses, each with a value for every sample. It is given
    `size` samples at a time, or the whole batch if `size` is None.
    """
    count = len(jax.tree.leaves(batch)[0])

    def contribution(piece: PyTree, real: Array) -> tuple[dict[str, Array], PyTree]:
        def total(params: PyTree) -> tuple[Array, dict[str, Array]]:
            means = jax.tree.map(lambda x: x.sum(where=real) / count, losses(params, piece))
            return means["loss"], means

        return jax.grad(total, has_aux=True)(params)[::-1]

    if size is None or size >= count:
        return contribution(batch, jnp.ones(count, bool))
    return _sum_over(contribution, _micro_batches(batch, size))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_with_gradient(
    f: Callable[[PyTree, PyTree, PyTree], Array], params: PyTree, fixed: PyTree, batch: PyTree
) -> Array:
    """Returns `f(params, fixed, batch)`, which must be a sum over the samples of the batch.

    Its gradient in `params` is taken one sample at a time, so only one sample's activations are
    ever in memory. No gradient reaches the other arguments.
    """
    return f(params, fixed, batch)


def _sum_forward(f: Callable[..., Array], params: PyTree, fixed: PyTree, batch: PyTree) -> PyTree:
    on_sample = functools.partial(jax.value_and_grad(f), params, fixed)
    return _sum_over(on_sample, [jax.tree.map(lambda x: x[:, None], batch)])


def _sum_backward(f: Callable[..., Array], gradient: PyTree, cotangent: Array) -> PyTree:
    return jax.tree.map(lambda x: x * cotangent, gradient), None, None


sum_with_gradient.defvjp(_sum_forward, _sum_backward)
