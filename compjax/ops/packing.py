"""Padded sequences laid end to end in a few lanes, so that loops can skip the padding.

Buffers are sized for a batch of nothing but the longest sequences. Loops over them stop at the last
block in use, which makes their length dynamic and is why they need hand-written derivatives.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

LANES = 8
BLOCK_STEPS = 8
BLOCK_ROWS = LANES * BLOCK_STEPS


class Layout(NamedTuple):
    """Where each token lies. Rows are time-major: row `step * LANES + lane`.

    An index past the end stands for "nowhere": it marks padding and empty rows.
    """

    row: Int[Array, "batch time"]
    token: Int[Array, " rows"]  # index into the flattened (batch, time)
    mirror: Int[Array, " rows"]  # the row that holds this one when its sequence is reversed
    starts: Bool[Array, " rows"]
    blocks: Int[Array, ""]


@jax.custom_batching.custom_vmap
def shared_max(count: Array) -> Array:
    """The identity, which under `vmap` is the maximum over the batch.

    A loop whose length differs over a batch selects between whole carries at every step. Running
    all members for the longest length only adds empty blocks.
    """
    return count


@shared_max.def_vmap
def _shared_max_vmap(size: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return shared_max(count.max(axis=0) if batched[0] else count), False


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def lay_out(lengths: Int[Array, " batch"], time: int) -> Layout:
    """Puts each sequence, longest first, in the lane that is shortest so far."""
    (batch,) = lengths.shape
    rows = _round_up(_round_up(batch, LANES) * time, BLOCK_ROWS)

    def place(load: Array, length: Array) -> tuple[Array, Array]:
        lane = jnp.argmin(load)
        return load + length * (jnp.arange(LANES) == lane), load.min() * LANES + lane

    order = jnp.argsort(-lengths)
    load, placed = lax.scan(place, jnp.zeros(LANES, lengths.dtype), lengths[order])
    first = jnp.zeros_like(placed).at[order].set(placed)
    steps = jnp.arange(time)[None]
    row = jnp.where(steps < lengths[:, None], first[:, None] + steps * LANES, rows)
    token = jnp.full(rows, batch * time).at[row.ravel()].set(jnp.arange(batch * time), mode="drop")
    step = token % time
    length = lengths.at[token // time].get(mode="fill", fill_value=1)
    mirror = jnp.arange(rows) + (length - 1 - 2 * step) * LANES
    return Layout(row, token, mirror, step == 0, shared_max(-(-load.max() // BLOCK_STEPS)))


def take_rows(x: Array, index: Array) -> Array:
    """`x[index]`, with zeros for "nowhere"."""
    return jnp.asarray(x).at[index].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.custom_vjp
def move_rows(x: Array, source: Array, destination: Array) -> Array:
    """`take_rows(x, source)`. Given the inverse map, the gradient is a gather and no scatter."""
    return take_rows(x, source)


move_rows.defvjp(
    lambda x, source, destination: (take_rows(x, source), destination),
    lambda destination, grad: (take_rows(grad, destination), None, None),
)


def get_block(x: Array, block: Array, axis: int = 0) -> Array:
    return lax.dynamic_slice_in_dim(
        x, block * BLOCK_ROWS, BLOCK_ROWS, axis, allow_negative_indices=False
    )


def set_block(x: Array, value: Array, block: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_slice_in_dim(
        x, value, block * BLOCK_ROWS, axis, allow_negative_indices=False
    )


RowFunction = Callable[[Any, Array, Array], Array]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _map_blocks(f: RowFunction, params: PyTree, x: Array, labels: Array, blocks: Array) -> Array:
    def fill(block: Array, y: Array) -> Array:
        return set_block(y, f(params, get_block(x, block), get_block(labels, block)), block)

    return lax.fori_loop(0, blocks, fill, jnp.zeros_like(jax.eval_shape(f, params, x, labels)))


def _map_blocks_backward(f: RowFunction, saved: Any, dy: Array) -> tuple[PyTree, Array, None, None]:
    params, x, labels, blocks = saved

    def add(block: Array, grads: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        _, pull = jax.vjp(f, params, get_block(x, block), get_block(labels, block))
        dparams, dx, _ = pull(get_block(dy, block))
        return jax.tree.map(jnp.add, grads[0], dparams), set_block(grads[1], dx, block)

    dparams, dx = lax.fori_loop(0, blocks, add, jax.tree.map(jnp.zeros_like, (params, x)))
    return dparams, dx, None, None


_map_blocks.defvjp(lambda f, *args: (_map_blocks(f, *args), args), _map_blocks_backward)


def map_tokens(
    f: RowFunction,
    params: PyTree,
    x: Float[Array, "batch time inputs"],
    labels: Int[Array, "batch time"],
    lengths: Int[Array, " batch"],
    *,
    tuned: bool,
) -> Float[Array, "batch time outputs"]:
    """Applies `f(params, rows, labels)`, which must treat each row alone, to every token.

    Padding gives zeros. The tuned kernel does not compute it, and holds one block's intermediate
    values at a time. So an `f` that goes all the way to a loss never stores a batch of logits.
    """
    batch, time, _ = x.shape
    valid = (jnp.arange(time)[None] < lengths[:, None]).ravel()
    x, labels = x.reshape(batch * time, -1), labels.ravel()
    if not tuned:
        return jnp.where(valid[:, None], f(params, x, labels), 0).reshape(batch, time, -1)
    rows = _round_up(batch * time, BLOCK_ROWS)
    row = jnp.where(valid, jnp.cumsum(valid) - 1, rows)
    token = jnp.full(rows, batch * time).at[row].set(jnp.arange(batch * time), mode="drop")
    blocks = shared_max(-(-lengths.sum() // BLOCK_ROWS))
    y = _map_blocks(f, params, move_rows(x, token, row), take_rows(labels, token), blocks)
    return move_rows(y, row, token).reshape(batch, time, -1)
