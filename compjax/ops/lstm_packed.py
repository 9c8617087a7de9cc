"""One LSTM layer over packed sequences, for CPUs, with its derivative written by hand.

`packing.py` explains lanes, rows and blocks. For each row, the layer computes

    z = x W + h U + b
    i, f, g, o = sigmoid(z_i), sigmoid(z_f), tanh(z_g), sigmoid(z_o)
    c' = f c + i g
    h' = o tanh(c')

where `h` and `c` come from the previous step of the same lane, or from the initial state if a
sequence starts in this row. The directions of a bidirectional layer are a leading axis, and they
advance together.

The backward pass is ordinary backpropagation through time. With `dv` for the gradient of the loss
with respect to `v`, it goes through the steps in reverse, and computes

    dc' += dh' o (1 - tanh(c')^2)
    dz = [dc' g i (1 - i),  dc' c f (1 - f),  dc' i (1 - g^2),  dh' tanh(c') o (1 - o)]
    dh = dz U^T,  dc = dc' f

Where a sequence starts, `dh` and `dc` go to its initial state and not to the previous step. The
other gradients follow from `dz`:

    dx = dz W^T,  [dW; dU; db] = [x, h, 1]^T dz

The derivative is written by hand for two reasons. The loops have a dynamic length, which
reverse-mode autodiff cannot handle. Autodiff would also compute the last line above at every step,
from only `LANES` rows. Here only the products with `U` are computed per step, and the others once
per block, as larger and more efficient matmuls.

A small model spends its time on memory traffic rather than arithmetic. Both passes therefore look
up the inputs `x` in a table (such as the embeddings) a block at a time, and never store them. Each
step writes directly into the three arrays that the backward pass reads: `h`, `c` and the gates.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from compjax.ops.dropout import dropout
from compjax.ops.packing import BLOCK_ROWS, BLOCK_STEPS, LANES, get_block, take_rows


class Layer(NamedTuple):
    """The weights `W`, `U` and `b` of a layer. The axis `gates` holds `i`, `f`, `g` and `o`."""

    input_kernel: Float[Array, "directions inputs gates"]
    hidden_kernel: Float[Array, "directions width gates"]
    bias: Float[Array, "directions gates"]


class Rows(NamedTuple):
    """The inputs of every packed row.

    Attributes:
        sources: Indices into a table of vectors. A row's input `x` is the concatenation of the
            vectors that it indexes.
        seeds: Each row's seed for the dropout on its input, or None for no dropout.
        starting: The index of the sequence that starts in each row, or -1 if a sequence continues
            there. An empty row has an index past the last sequence.
        steps: The number of steps in use.
    """

    sources: Int[Array, "directions rows pieces"]
    seeds: UInt32[Array, "directions rows"] | None
    starting: Int[Array, " rows"]
    steps: Int[Array, ""]

    @property
    def blocks(self) -> Int[Array, ""]:
        """The number of blocks in use."""
        return lax.div(self.steps + BLOCK_STEPS - 1, BLOCK_STEPS)

    def steps_of(self, block: Array) -> Int[Array, ""]:
        """Returns the number of steps in use in a block. Only the last block can be partly used."""
        return jnp.minimum(BLOCK_STEPS, self.steps - block * BLOCK_STEPS)


def _get_step(x: Array, step: Array, axis: int = 1) -> Array:
    """Returns the `LANES` rows of one step."""
    return lax.dynamic_slice_in_dim(x, step * LANES, LANES, axis, allow_negative_indices=False)


def _set_step(x: Array, value: Array, step: Array, axis: int = 1) -> Array:
    """Returns `x` with the rows of one step replaced by `value`."""
    return lax.dynamic_update_slice_in_dim(
        x, value, step * LANES, axis, allow_negative_indices=False
    )


def _inputs(table: Array, rows: Rows, rate: float, block: Array) -> Array:
    """Gathers the inputs of one block from the table, and applies dropout to them."""
    x = take_rows(table, get_block(rows.sources, block, 1))
    return _dropped(x.reshape(len(x), BLOCK_ROWS, -1), rows, rate, block)


def _dropped(x: Array, rows: Rows, rate: float, block: Array) -> Array:
    """Applies a block's dropout mask, either to its inputs or to their gradient."""
    return x if rows.seeds is None else dropout(x, get_block(rows.seeds, block, 1), rate)


def _restarted(state: Array, starting: Array, initial: Array | None) -> Array:
    """Resets the state to `initial`, or to zero, in the rows in which a sequence starts."""
    first = 0 if initial is None else initial.at[starting].get(mode="clip")[None]
    return jnp.where(starting[None, :, None] >= 0, first, state)


def _forward(
    rate: float, layer: Layer, table: Array, initial: Array | None, rows: Rows
) -> tuple[Array, Any]:
    """Returns `h` for every row, and the values that `_backward` needs."""
    directions, count, _ = rows.sources.shape
    width = layer.hidden_kernel.shape[1]
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5], table.dtype), width)[None, None]

    def run_block(block: Array, carry: Any) -> Any:
        projected = _inputs(table, rows, rate, block) @ layer.input_kernel

        def run_step(step_in_block: Array, carry: Any) -> Any:
            (c, hs, cs, all_gates), step = carry, block * BLOCK_STEPS + step_in_block
            starting = _get_step(rows.starting, step, 0)
            # At step 0, the read of `step - 1` is discarded, because every lane's state is reset.
            h, c = (_restarted(x, starting, initial) for x in (_get_step(hs, step - 1), c))
            z = _get_step(projected, step_in_block) + h @ layer.hidden_kernel + layer.bias[:, None]
            all_gates = _set_step(all_gates, jnp.tanh(z * scale) * scale + (1 - scale), step)
            i, f, g, o = jnp.split(_get_step(all_gates, step), 4, axis=-1)
            c = f * c + i * g
            return c, _set_step(hs, o * jnp.tanh(c), step), _set_step(cs, c, step), all_gates

        return lax.fori_loop(0, rows.steps_of(block), run_step, carry)

    shapes = (LANES, width), (count, width), (count, width), (count, 4 * width)
    zeros = tuple(jnp.zeros((directions, *shape), table.dtype) for shape in shapes)
    _, hs, cs, gates = lax.fori_loop(0, rows.blocks, run_block, zeros)
    return hs, (layer, table, initial, rows, hs, cs, gates)


def _backward(rate: float, saved: Any, dhs: Array) -> tuple[Layer, Array, Array | None, None]:
    """Returns the gradients of the weights, the table and the initial states, given `dhs`."""
    layer, table, initial, rows, hs, cs, all_gates = saved
    directions, _, width = hs.shape
    # The weights are transposed once here, rather than in the matmul of every step.
    input_transposed, hidden_transposed = layer.input_kernel.mT, layer.hidden_kernel.mT

    def run_block(done: Array, carry: Any) -> Any:
        # `dstate` is the pair (dh, dc) that flows back from the later blocks.
        dstate, dweights, dtable, dinitial = carry
        block = rows.blocks - 1 - done
        steps = rows.steps_of(block)

        def run_step(done: Array, carry: Any) -> Any:
            (dh, dc), block_dz, dstarts = carry
            step_in_block = steps - 1 - done
            step = block * BLOCK_STEPS + step_in_block
            starting = _get_step(rows.starting, step, 0)
            i, f, g, o = jnp.split(_get_step(all_gates, step), 4, axis=-1)
            c = _restarted(_get_step(cs, step - 1), starting, initial)
            tanh_c = jnp.tanh(_get_step(cs, step))
            dh += _get_step(dhs, step)
            dc += dh * o * (1 - tanh_c**2)
            by_gate = [
                dc * g * i * (1 - i),
                dc * c * f * (1 - f),
                dc * i * (1 - g**2),
                dh * tanh_c * o * (1 - o),
            ]
            dz = jnp.concatenate(by_gate, axis=-1)
            dh, dc = dz @ hidden_transposed, dc * f
            if initial is not None:
                # Both h and c start from `initial`, so its gradient is dh + dc. This is stored for
                # every row, but only the rows that start a sequence are added to `dinitial`.
                dstarts = _set_step(dstarts, dh + dc, step_in_block)
            # No gradient flows from the start of a sequence to the sequence before it in the lane.
            dprevious = _restarted(dh, starting, None), _restarted(dc, starting, None)
            return dprevious, _set_step(block_dz, dz, step_in_block), dstarts

        empty = (jnp.zeros((directions, BLOCK_ROWS, n), hs.dtype) for n in (4 * width, width))
        dstate, block_dz, dstarts = lax.fori_loop(0, steps, run_step, (dstate, *empty))
        starting = get_block(rows.starting, block)
        previous_rows = block * BLOCK_ROWS - LANES + jnp.arange(BLOCK_ROWS)
        h = _restarted(hs.at[:, previous_rows].get(mode="clip"), starting, initial)
        # z = [x, h, 1] [W; U; b], so one matmul gives the gradients of all three weights.
        x, ones = _inputs(table, rows, rate, block), jnp.ones_like(h[..., :1])
        dweights += jnp.concatenate([x, h, ones], axis=-1).mT @ block_dz
        sources = get_block(rows.sources, block, 1)
        dx = _dropped(block_dz @ input_transposed, rows, rate, block)
        dtable = dtable.at[sources].add(dx.reshape(*sources.shape, -1), mode="drop")
        if initial is not None:
            dinitial = dinitial.at[starting].add(
                dstarts.sum(axis=0), mode="drop", wrap_negative_indices=False
            )
        return dstate, dweights, dtable, dinitial

    zeros = jnp.zeros_like(dhs[:, :LANES])
    inputs = layer.input_kernel.shape[1]
    dweights = jnp.zeros((directions, inputs + width + 1, 4 * width), hs.dtype)
    start = (zeros, zeros), dweights, *jax.tree.map(jnp.zeros_like, (table, initial))
    _, dweights, dtable, dinitial = lax.fori_loop(0, rows.blocks, run_block, start)
    dlayer = Layer(dweights[:, :inputs], dweights[:, inputs:-1], dweights[:, -1])
    return dlayer, dtable, dinitial, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def packed_layer(
    rate: float,
    layer: Layer,
    table: Float[Array, "entries size"],
    initial: Float[Array, "batch width"] | None,
    rows: Rows,
) -> Float[Array, "directions rows width"]:
    """Runs the layer, and returns `h` for each row in use.

    Args:
        rate: The dropout rate on the inputs.
        layer: The weights.
        table: The vectors that `rows.sources` indexes: embeddings, or the outputs of a lower layer.
        initial: The value at which both `h` and `c` start for each sequence, or None for zero.
        rows: The inputs of each row.
    """
    return _forward(rate, layer, table, initial, rows)[0]


packed_layer.defvjp(_forward, _backward)
