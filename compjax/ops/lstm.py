"""A stacked, optionally bidirectional LSTM over padded token sequences."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compjax.ops.dropout import dropout
from compjax.ops.lstm_layer import Layer, packed_layer
from compjax.ops.packing import lay_out, move_rows, take_rows

LayerState = tuple[Array, Array]  # h and c


class Reading(NamedTuple):
    """The top layer's states, summed over directions."""

    steps: Float[Array, "batch time width"]  # zero on padding
    final: Float[Array, "batch width"]  # each direction's state after its last token


def cell(layer: Layer, state: LayerState, projected: Array) -> LayerState:
    """One step. `projected` is the input times `input_kernel`; all have directions first."""
    h, c = state
    total = projected + h @ layer.hidden_kernel + layer.bias[:, None]
    i, f, g, o = jnp.split(total, 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def stepper(
    embedding: Float[Array, "vocabulary inputs"], layers: Sequence[Layer]
) -> Callable[[Sequence[LayerState], Array], list[LayerState]]:
    """For decoding: a function that takes every layer's state past one token of each sequence."""
    first_projection = embedding @ layers[0].input_kernel

    def step(states: Sequence[LayerState], tokens: Array) -> list[LayerState]:
        updated = [cell(layers[0], states[0], first_projection[:, tokens])]
        for layer, state in zip(layers[1:], states[1:], strict=True):
            updated.append(cell(layer, state, updated[-1][0] @ layer.input_kernel))
        return updated

    return step


def lstm(
    key: PRNGKeyArray | None,
    embedding: Float[Array, "vocabulary inputs"],
    layers: Sequence[Layer],
    tokens: Int[Array, "batch time"],
    lengths: Int[Array, " batch"],
    initial: Float[Array, "batch width"] | None = None,
    *,
    rate: float,
    tuned: bool,
) -> Reading:
    """Embeds and reads sequences, each at least one token long.

    Dropout at `rate` falls on the input of every layer, unless `key` is None. A second direction
    reads backwards, and the next layer takes both, concatenated. Every `h` and `c` starts from
    `initial`, or from zero.
    """
    seeds = None
    if key is not None and rate > 0:
        seeds = jax.random.bits(key, (len(layers), *tokens.shape), jnp.uint32)
    form = _packed if tuned else _padded
    return form(embedding, layers, tokens, lengths, initial, seeds, rate)


def _padded(
    embedding: Array,
    layers: Sequence[Layer],
    tokens: Array,
    lengths: Array,
    initial: Array | None,
    seeds: Array | None,
    rate: float,
) -> Reading:
    batch, time = tokens.shape
    directions, width, _ = layers[0].hidden_kernel.shape
    valid = jnp.arange(time)[None] < lengths[:, None]
    start = jnp.zeros((batch, width), embedding.dtype) if initial is None else initial
    start = jnp.broadcast_to(start, (directions, batch, width))

    def orient(parts: Sequence[Array]) -> list[Array]:
        return [part[:, ::-1] if direction else part for direction, part in enumerate(parts)]

    def run(layer: Layer, x: Array) -> tuple[list[Array], Array]:
        def step(state: LayerState, inputs: tuple[Array, Array]) -> tuple[tuple, Array]:
            projected, live = inputs
            h, c = cell(layer, state, projected)
            return (jnp.where(live, h, state[0]), jnp.where(live, c, state[1])), h

        x = jnp.stack(orient([x] * directions))
        live = jnp.stack(orient([valid] * directions)).transpose(2, 0, 1)[..., None]
        projected = jnp.einsum("dbti,dig->tdbg", x, layer.input_kernel)
        (final, _), y = lax.scan(step, (start, start), (projected, live))
        return orient(list(y.transpose(1, 2, 0, 3))), final

    outputs = [embedding[tokens]]
    for depth, layer in enumerate(layers):
        x = jnp.concatenate(outputs, axis=-1)
        outputs, final = run(layer, x if seeds is None else dropout(x, seeds[depth], rate))
    return Reading(jnp.where(valid[..., None], sum(outputs[1:], outputs[0]), 0), final.sum(axis=0))


def _packed(
    embedding: Array,
    layers: Sequence[Layer],
    tokens: Array,
    lengths: Array,
    initial: Array | None,
    seeds: Array | None,
    rate: float,
) -> Reading:
    batch, time = tokens.shape
    directions = len(layers[0].bias)
    layout = lay_out(lengths, time)
    if initial is not None:
        owner = jnp.where(layout.starts, layout.token // time, batch)
        initial = move_rows(initial, owner, layout.row[:, 0])

    def orient(parts: Sequence[Array]) -> list[Array]:
        return [parts[0], *(move_rows(part, layout.mirror, layout.mirror) for part in parts[1:])]

    outputs = [embedding[take_rows(tokens.ravel(), layout.token)]]
    for depth, layer in enumerate(layers):
        x = jnp.concatenate(outputs, axis=-1)
        if seeds is not None:
            x = dropout(x, take_rows(seeds[depth].ravel(), layout.token), rate)
        x = jnp.stack(orient([x] * directions))
        y = packed_layer(layer, x, initial, layout.starts, layout.blocks)
        outputs = orient(jnp.unstack(y))
    steps = move_rows(sum(outputs[1:], outputs[0]), layout.row.ravel(), layout.token)
    last = layout.row[jnp.arange(batch), lengths - 1]
    return Reading(steps.reshape(batch, time, -1), y[:, last].sum(axis=0))
