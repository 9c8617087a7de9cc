"""Packs sequences of different lengths end to end, so that a recurrent loop can skip the padding.

A padded batch takes `batch * time` cell updates, however short most of its sequences are. Packing
instead puts the sequences one after another into a fixed number of *lanes*. Each step of the loop
advances every lane by one token, and a lane's state is reset wherever a new sequence starts. With
two lanes, sequences of lengths 4, 2 and 1 take 8 cell updates in place of 12:

    padded:  a0 a1 a2 a3        packed:  step     0  1  2  3
             b0 b1  .  .                 lane 0  a0 a1 a2 a3
             c0  .  .  .                 lane 1  b0 b1 c0  .

A packed array has one *row* for each step of each lane, at the index `step * LANES + lane`. Above,
`c0` is in row 5. A *block* is the rows of `BLOCK_STEPS` consecutive steps. Work that does not
depend on the recurrent state is done for a whole block at once.

Shapes in JAX are static, so the arrays have room for a batch in which every sequence has the full
length. The saving comes from stopping the loops after the last step in use. Reverse-mode autodiff
cannot handle a loop of dynamic length, which is why `lstm_packed.py` writes its derivative by hand.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

LANES = 8
BLOCK_STEPS = 8
BLOCK_ROWS = LANES * BLOCK_STEPS


class Layout(NamedTuple):
    """The maps between the positions of a padded batch and the rows of its packed form.

    An index past the end of an array means that there is no such entry: padding has no row, and an
    empty row has no token. `take_rows` reads zeros at such an index.

    Attributes:
        row: The row of each token.
        mirrored_row: The row of each token if every sequence is reversed within its own rows.
        token: The token in each row, as an index into the flattened `(batch, time)` array.
        mirror: The row with which each row swaps its token when the sequences are reversed.
        starts: Whether each row begins a sequence. This is also true of empty rows.
        steps: The number of steps in use, which is the length of the longest lane.
    """

    row: Int[Array, "batch time"]
    mirrored_row: Int[Array, "batch time"]
    token: Int[Array, " rows"]
    mirror: Int[Array, " rows"]
    starts: Bool[Array, " rows"]
    steps: Int[Array, ""]


@jax.custom_batching.custom_vmap
def shared_max(count: Array) -> Array:
    """Returns `count` unchanged, or under `vmap`, its maximum over the mapped axis.

    Use it for the length of a loop whose extra iterations do no harm. If the length differed along
    the mapped axis, `vmap` would select between the old and the new carry in every iteration,
    which is slow for large carries.
    """
    return count


@shared_max.def_vmap
def _shared_max_vmap(size: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return shared_max(count.max(axis=0) if batched[0] else count), False


def round_up(size: int, multiple: int) -> int:
    """Rounds `size` up to a multiple of `multiple`."""
    return -(-size // multiple) * multiple


def lay_out(lengths: Int[Array, " batch"], time: int) -> Layout:
    """Packs a batch, by appending each sequence, longest first, to the shortest lane so far."""
    (batch,) = lengths.shape
    rows = round_up(round_up(batch, LANES) * time, BLOCK_ROWS)

    def append(lane_lengths: Array, length: Array) -> tuple[Array, Array]:
        """Returns the new lengths of the lanes, and the row in which the sequence starts."""
        lane = jnp.argmin(lane_lengths)
        return (
            lane_lengths + length * (jnp.arange(LANES) == lane),
            lane_lengths.min() * LANES + lane,
        )

    order = jnp.argsort(-lengths)
    lane_lengths, in_order = lax.scan(append, jnp.zeros(LANES, lengths.dtype), lengths[order])
    first_row = jnp.zeros_like(in_order).at[order].set(in_order)
    steps = jnp.arange(time)[None]
    row, mirrored_row = (
        jnp.where(steps < lengths[:, None], first_row[:, None] + offset * LANES, rows)
        for offset in (steps, lengths[:, None] - 1 - steps)
    )
    token = jnp.full(rows, batch * time).at[row.ravel()].set(jnp.arange(batch * time), mode="drop")
    position = token % time
    length = lengths.at[token // time].get(mode="fill", fill_value=1)
    mirror = jnp.arange(rows) + (length - 1 - 2 * position) * LANES
    return Layout(row, mirrored_row, token, mirror, position == 0, shared_max(lane_lengths.max()))


def take_rows(x: Array, index: Array) -> Array:
    """Returns `x[index]`, with zeros where an index is negative or past the end."""
    return jnp.asarray(x).at[index].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.custom_vjp
def move_rows(x: Array, source: Array, destination: Array) -> Array:
    """Returns `take_rows(x, source)`, for a `source` that takes each row at most once.

    `destination` is the inverse of `source`. It lets the gradient be a gather, where autodiff
    would use a slower scatter.
    """
    return take_rows(x, source)


move_rows.defvjp(
    lambda x, source, destination: (take_rows(x, source), destination),
    lambda destination, grad: (take_rows(grad, destination), None, None),
)


def get_block(x: Array, block: Array, axis: int = 0) -> Array:
    """Returns the rows of one block. `axis` is the axis of `x` that counts rows."""
    return lax.dynamic_slice_in_dim(
        x, block * BLOCK_ROWS, BLOCK_ROWS, axis, allow_negative_indices=False
    )
