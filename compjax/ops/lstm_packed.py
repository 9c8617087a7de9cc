"""One LSTM layer over packed rows, with its derivative written by hand.

Autodiff through a scan forms a weight gradient at every step, from a handful of rows. Here only the
recurrent matmul is done per step. The input projection and all gradients of weights and inputs are
one matmul per block of steps. Directions are a leading axis, and advance together.

A small model's time goes to memory, not to arithmetic. So inputs are gathered a block at a time,
and each step writes straight into the three buffers that the backward pass reads.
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
    """A layer's weights. The gates stand in the order input, forget, candidate, output."""

    input_kernel: Float[Array, "directions inputs gates"]
    hidden_kernel: Float[Array, "directions width gates"]
    bias: Float[Array, "directions gates"]


class Rows(NamedTuple):
    """What each packed row reads."""

    sources: Int[Array, "directions rows pieces"]  # entries of a table, which are concatenated
    seeds: UInt32[Array, "directions rows"] | None  # of the dropout on them
    starting: Int[Array, " rows"]  # the sequence that starts here, or else -1
    steps: Int[Array, ""]  # in use

    @property
    def blocks(self) -> Int[Array, ""]:
        return lax.div(self.steps + BLOCK_STEPS - 1, BLOCK_STEPS)

    def steps_of(self, block: Array) -> Int[Array, ""]:
        return jnp.minimum(BLOCK_STEPS, self.steps - block * BLOCK_STEPS)


def _get_step(x: Array, step: Array, axis: int = 1) -> Array:
    return lax.dynamic_slice_in_dim(x, step * LANES, LANES, axis, allow_negative_indices=False)


def _set_step(x: Array, value: Array, step: Array, axis: int = 1) -> Array:
    return lax.dynamic_update_slice_in_dim(
        x, value, step * LANES, axis, allow_negative_indices=False
    )


def _inputs(table: Array, rows: Rows, rate: float, block: Array) -> Array:
    x = take_rows(table, get_block(rows.sources, block, 1))
    return _dropped(x.reshape(len(x), BLOCK_ROWS, -1), rows, rate, block)


def _dropped(x: Array, rows: Rows, rate: float, block: Array) -> Array:
    return x if rows.seeds is None else dropout(x, get_block(rows.seeds, block, 1), rate)


def _restarted(state: Array, starting: Array, initial: Array | None) -> Array:
    first = 0 if initial is None else initial.at[starting].get(mode="clip")[None]
    return jnp.where(starting[None, :, None] >= 0, first, state)


def _forward(
    rate: float, layer: Layer, table: Array, initial: Array | None, rows: Rows
) -> tuple[Array, Any]:
    directions, count, _ = rows.sources.shape
    width = layer.hidden_kernel.shape[1]
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5], table.dtype), width)[None, None]

    def run_block(block: Array, carry: Any) -> Any:
        projected = _inputs(table, rows, rate, block) @ layer.input_kernel

        def run_step(inner: Array, carry: Any) -> Any:
            (c, hs, cs, all_gates), step = carry, block * BLOCK_STEPS + inner
            starting = _get_step(rows.starting, step, 0)
            h, c = (_restarted(x, starting, initial) for x in (_get_step(hs, step - 1), c))
            total = _get_step(projected, inner) + h @ layer.hidden_kernel + layer.bias[:, None]
            all_gates = _set_step(all_gates, jnp.tanh(total * scale) * scale + (1 - scale), step)
            i, f, g, o = jnp.split(_get_step(all_gates, step), 4, axis=-1)
            c = f * c + i * g
            return c, _set_step(hs, o * jnp.tanh(c), step), _set_step(cs, c, step), all_gates

        return lax.fori_loop(0, rows.steps_of(block), run_step, carry)

    shapes = (LANES, width), (count, width), (count, width), (count, 4 * width)
    zeros = tuple(jnp.zeros((directions, *shape), table.dtype) for shape in shapes)
    _, hs, cs, gates = lax.fori_loop(0, rows.blocks, run_block, zeros)
    return hs, (layer, table, initial, rows, hs, cs, gates)


def _backward(rate: float, saved: Any, dhs: Array) -> tuple[Layer, Array, Array | None, None]:
    layer, table, initial, rows, hs, cs, all_gates = saved
    directions, _, width = hs.shape
    # Once, and not in every step's matmul.
    input_transposed, hidden_transposed = layer.input_kernel.mT, layer.hidden_kernel.mT

    def run_block(done: Array, carry: Any) -> Any:
        later, dweights, dtable, dinitial = carry
        block = rows.blocks - 1 - done
        steps = rows.steps_of(block)

        def run_step(done: Array, carry: Any) -> Any:
            (dh, dc), dgates, dfirst = carry
            inner = steps - 1 - done
            step = block * BLOCK_STEPS + inner
            starting = _get_step(rows.starting, step, 0)
            i, f, g, o = jnp.split(_get_step(all_gates, step), 4, axis=-1)
            c = _restarted(_get_step(cs, step - 1), starting, initial)
            squashed = jnp.tanh(_get_step(cs, step))
            dh += _get_step(dhs, step)
            dc += dh * o * (1 - squashed**2)
            by_gate = [
                dc * g * i * (1 - i),
                dc * c * f * (1 - f),
                dc * i * (1 - g**2),
                dh * squashed * o * (1 - o),
            ]
            dtotal = jnp.concatenate(by_gate, axis=-1)
            dh, dc = dtotal @ hidden_transposed, dc * f
            if initial is not None:
                dfirst = _set_step(dfirst, dh + dc, inner)
            earlier = _restarted(dh, starting, None), _restarted(dc, starting, None)
            return earlier, _set_step(dgates, dtotal, inner), dfirst

        empty = (jnp.zeros((directions, BLOCK_ROWS, n), hs.dtype) for n in (4 * width, width))
        later, dgates, dfirst = lax.fori_loop(0, steps, run_step, (later, *empty))
        starting = get_block(rows.starting, block)
        before = block * BLOCK_ROWS - LANES + jnp.arange(BLOCK_ROWS)
        h = _restarted(hs.at[:, before].get(mode="clip"), starting, initial)
        # The two kernels and the bias are one matrix over [x; h; 1], so one matmul serves them.
        x, ones = _inputs(table, rows, rate, block), jnp.ones_like(h[..., :1])
        dweights += jnp.concatenate([x, h, ones], axis=-1).mT @ dgates
        sources = get_block(rows.sources, block, 1)
        dx = _dropped(dgates @ input_transposed, rows, rate, block)
        dtable = dtable.at[sources].add(dx.reshape(*sources.shape, -1), mode="drop")
        if initial is not None:
            dinitial = dinitial.at[starting].add(
                dfirst.sum(axis=0), mode="drop", wrap_negative_indices=False
            )
        return later, dweights, dtable, dinitial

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
    """`h` after each row in use, with dropout at `rate` on the inputs.

    Where a sequence starts, `h` and `c` both restart from its row of `initial`, or from zero.
    """
    return _forward(rate, layer, table, initial, rows)[0]


packed_layer.defvjp(_forward, _backward)
