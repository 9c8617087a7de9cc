"""One LSTM layer over packed rows, with its derivative written by hand.

Autodiff through a scan forms a weight gradient at every step, from a handful of rows. Here only the
recurrent matmul is done per step. The input projection and all gradients of weights and inputs are
one matmul per block of steps. Directions are a leading axis, and advance together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compjax.ops.packing import BLOCK_ROWS, BLOCK_STEPS, LANES, get_block, set_block


class Layer(NamedTuple):
    """A layer's weights. The gates stand in the order input, forget, candidate, output."""

    input_kernel: Float[Array, "directions inputs gates"]
    hidden_kernel: Float[Array, "directions width gates"]
    bias: Float[Array, "directions gates"]


def _by_step(x: Array) -> Array:
    """(directions, BLOCK_ROWS, n) to (BLOCK_STEPS, directions, LANES, n)."""
    return x.reshape(x.shape[0], BLOCK_STEPS, LANES, -1).swapaxes(0, 1)


def _by_row(x: Array) -> Array:
    return x.swapaxes(0, 1).reshape(x.shape[1], BLOCK_ROWS, -1)


def _times_transposed(x: Array, kernel: Array) -> Array:
    """`x @ kernel.mT`. With the large operand on the left, XLA neither transposes nor repacks it.

    The barriers keep XLA from folding this back into the slower form.
    """
    return lax.optimization_barrier(kernel @ lax.optimization_barrier(x.mT)).mT


def _forward(
    layer: Layer, x: Array, initial: Array | None, starts: Array, blocks: Array
) -> tuple[Array, Any]:
    directions, rows, _ = x.shape
    width = layer.hidden_kernel.shape[1]
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5], x.dtype), width)[None, None]

    def step(state: tuple[Array, Array], inputs: Any) -> tuple[tuple[Array, Array], Any]:
        projected, start, first = inputs
        h, c = (jnp.where(start, first, each) for each in state)
        total = projected + h @ layer.hidden_kernel + layer.bias[:, None]
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        next_c = f * c + i * g
        squashed = jnp.tanh(next_c)
        next_h = o * squashed
        return (next_h, next_c), (next_h, h, c, squashed, gates)

    def run_block(block: Array, carry: Any) -> Any:
        state, y, saved = carry
        projected = _by_step(get_block(x, block, 1) @ layer.input_kernel)
        start = _by_step(get_block(starts, block)[None])
        first = (
            jnp.zeros(start.shape, x.dtype)
            if initial is None
            else _by_step(get_block(initial, block)[None])
        )
        state, (h, *residuals) = lax.scan(step, state, (projected, start, first))
        saved = [
            lax.dynamic_update_index_in_dim(*pair, block, 0)
            for pair in zip(saved, residuals, strict=True)
        ]
        return state, set_block(y, _by_row(h), block, 1), saved

    zeros = jnp.zeros((directions, LANES, width), x.dtype)
    shape = (rows // BLOCK_ROWS, BLOCK_STEPS, directions, LANES)
    saved = [jnp.zeros((*shape, size), x.dtype) for size in (width, width, width, 4 * width)]
    y = jnp.zeros((directions, rows, width), x.dtype)
    _, y, saved = lax.fori_loop(0, blocks, run_block, ((zeros, zeros), y, saved))
    return y, (layer, x, initial, starts, blocks, saved)


def _backward(residuals: Any, dy: Array) -> tuple[Layer, Array, Array | None, None, None]:
    layer, x, initial, starts, blocks, saved = residuals

    def step(later: tuple[Array, Array], inputs: Any) -> tuple[tuple[Array, Array], Any]:
        dy, start, c, squashed, gates = inputs
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        dh = later[0] + dy
        dc = later[1] + dh * o * (1 - squashed**2)
        by_gate = [
            dc * g * i * (1 - i),
            dc * c * f * (1 - f),
            dc * i * (1 - g**2),
            dh * squashed * o * (1 - o),
        ]
        dgates = jnp.concatenate(by_gate, axis=-1)
        dh, dc = _times_transposed(dgates, layer.hidden_kernel), dc * f
        dfirst = None if initial is None else jnp.where(start, dh + dc, 0)
        return (jnp.where(start, 0, dh), jnp.where(start, 0, dc)), (dgates, dfirst)

    def run_block(done: Array, carry: Any) -> Any:
        later, dlayer, dx, dinitial = carry
        block = blocks - 1 - done
        h, *others = (lax.dynamic_index_in_dim(each, block, keepdims=False) for each in saved)
        start = _by_step(get_block(starts, block)[None])
        inputs = _by_step(get_block(dy, block, 1)), start, *others
        later, (dgates, dfirst) = lax.scan(step, later, inputs, reverse=True)
        dgates = _by_row(dgates)
        dlayer = Layer(
            dlayer.input_kernel + get_block(x, block, 1).mT @ dgates,
            dlayer.hidden_kernel + _by_row(h).mT @ dgates,
            dlayer.bias + dgates.sum(axis=1),
        )
        dx = set_block(dx, _times_transposed(dgates, layer.input_kernel), block, 1)
        if initial is not None:
            dinitial = set_block(dinitial, _by_row(dfirst).sum(axis=0), block)
        return later, dlayer, dx, dinitial

    zeros = jnp.zeros_like(dy[:, :LANES])
    grads = jax.tree.map(jnp.zeros_like, (layer, x, initial))
    _, dlayer, dx, dinitial = lax.fori_loop(0, blocks, run_block, ((zeros, zeros), *grads))
    return dlayer, dx, dinitial, None, None


@jax.custom_vjp
def packed_layer(
    layer: Layer,
    x: Float[Array, "directions rows inputs"],
    initial: Float[Array, "rows width"] | None,
    starts: Bool[Array, " rows"],
    blocks: Int[Array, ""],
) -> Float[Array, "directions rows width"]:
    """Reads the first `blocks` blocks of rows.

    Where `starts` is set, `h` and `c` both restart from that row of `initial`, or from zero.
    """
    return _forward(layer, x, initial, starts, blocks)[0]


packed_layer.defvjp(_forward, _backward)
