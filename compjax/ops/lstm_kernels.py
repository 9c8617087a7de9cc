"""The three implementations of the stacked LSTMs in `lstm.py`, and a stepper for decoding.

The `plain` kernel, which is the reference, scans `cell` over the padded batch. The `fused` kernel
replaces that scan with the loop of `lstm_fused.py`. The `tuned` kernel packs the sequences as
`packing.py` describes, and runs the layer of `lstm_packed.py`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from compjax.ops.dropout import dropout
from compjax.ops.lstm_fused import Hidden, Steps, recur
from compjax.ops.lstm_packed import Layer, Rows, packed_layer
from compjax.ops.packing import lay_out, move_rows, take_rows

LayerState = tuple[Hidden, Hidden]  # The pair (h, c).


class LSTMOutput(NamedTuple):
    """The hidden states of the top layer, summed over directions.

    Attributes:
        steps: The state at each token, which is zero on padding.
        final: The state after each direction has read the whole sequence.
    """

    steps: Float[Array, "batch time width"]
    final: Float[Array, "batch width"]


def cell(
    layer: Layer, state: LayerState, projected: Float[Array, "directions batch gates"]
) -> LayerState:
    """Advances a layer by one step. `projected` is the step's input times `layer.input_kernel`."""
    h, c = state
    total = projected + h @ layer.hidden_kernel + layer.bias[:, None]
    i, f, g, o = jnp.split(total, 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


class Stepper(NamedTuple):
    """A unidirectional stacked LSTM that reads one token at a time, for decoding.

    Its state is a list with the pair `(h, c)` of each layer.

    Attributes:
        projections: Each token's embedding times the first layer's input weights.
        layers: The weights of each layer.
    """

    projections: Float[Array, "1 vocabulary gates"]
    layers: Sequence[Layer]

    @classmethod
    def of(cls, embedding: Float[Array, "vocabulary inputs"], layers: Sequence[Layer]) -> "Stepper":
        """Makes a stepper, projecting the whole vocabulary once in advance."""
        return cls(embedding @ layers[0].input_kernel, layers)

    def start(self, initial: Float[Array, "batch width"]) -> list[LayerState]:
        """Returns the state in which every `h` and `c` equals `initial`."""
        return [(initial[None], initial[None])] * len(self.layers)

    def step(self, states: Sequence[LayerState], tokens: Int[Array, " batch"]) -> list[LayerState]:
        """Returns the state after one more token of each sequence."""
        updated = [cell(self.layers[0], states[0], self.projections[:, tokens])]
        for layer, state in zip(self.layers[1:], states[1:], strict=True):
            updated.append(cell(layer, state, updated[-1][0] @ layer.input_kernel))
        return updated

    def output(self, states: Sequence[LayerState]) -> Float[Array, "batch 1 width"]:
        """Returns the top layer's `h`, as a sequence of length 1."""
        h, _ = states[-1]
        return h.swapaxes(0, 1)


def lstm(
    key: PRNGKeyArray | None,
    embedding: Float[Array, "vocabulary inputs"],
    layers: Sequence[Layer],
    tokens: Int[Array, "batch time"],
    lengths: Int[Array, " batch"],
    initial: Float[Array, "batch width"] | None = None,
    *,
    rate: float,
    kernels: str,
) -> LSTMOutput:
    """Embeds padded sequences of tokens, and runs a stacked LSTM over them.

    Every sequence needs at least one token. Dropout at `rate` is applied to the input of every
    layer, unless `key` is None. If the weights have a second direction, it reads backwards, and the
    next layer receives both directions concatenated. Every `h` and `c` starts from `initial`, or
    from zero. A token that is outside the embedding table is embedded as zeros.
    """
    seeds = None
    if key is not None and rate > 0:
        seeds = jax.random.bits(key, (len(layers), *tokens.shape), jnp.uint32)
    arguments = embedding, layers, tokens, lengths, initial, seeds, rate
    if kernels == "tuned":
        return _packed(*arguments)
    return _padded(*arguments, _fused_loop if kernels == "fused" else _reference_loop)


def _reference_loop(layer: Layer, projected: Array, live: Array, start: Hidden) -> Steps:
    def step(state: LayerState, inputs: tuple[Array, Array]) -> tuple[LayerState, Array]:
        x, is_live = inputs
        h, c = (
            jnp.where(is_live, *both) for both in zip(cell(layer, state, x), state, strict=True)
        )
        return (h, c), h

    return lax.scan(step, (start, start), (projected, live))[1]


def _fused_loop(layer: Layer, projected: Array, live: Array, start: Hidden) -> Steps:
    return recur(layer.hidden_kernel, projected + layer.bias[None, :, None], live, start)


def _padded(
    embedding: Float[Array, "vocabulary inputs"],
    layers: Sequence[Layer],
    tokens: Int[Array, "batch time"],
    lengths: Int[Array, " batch"],
    initial: Float[Array, "batch width"] | None,
    seeds: UInt32[Array, "layers batch time"] | None,
    rate: float,
    loop: Callable[[Layer, Array, Array, Array], Array],
) -> LSTMOutput:
    """Runs the stack on the padded batch. `loop` runs one layer over time."""
    batch, time = tokens.shape
    directions, width, _ = layers[0].hidden_kernel.shape
    valid = jnp.arange(time)[None] < lengths[:, None]
    start = jnp.zeros((batch, width), embedding.dtype) if initial is None else initial
    start = jnp.broadcast_to(start, (directions, batch, width))

    def orient(by_direction: Sequence[Array]) -> list[Array]:
        """Reverses time for the second direction, whose padding then comes first."""
        return [x[:, ::-1] if direction else x for direction, x in enumerate(by_direction)]

    def run(layer: Layer, x: Array) -> tuple[list[Array], Array]:
        x = jnp.stack(orient([x] * directions))
        live = jnp.stack(orient([valid] * directions)).transpose(2, 0, 1)[..., None]
        projected = jnp.einsum("dbti,dig->tdbg", x, layer.input_kernel)
        y = loop(layer, projected, live, start)
        return orient(list(y.transpose(1, 2, 0, 3))), y[-1]

    outputs = [take_rows(embedding, tokens)]
    for depth, layer in enumerate(layers):
        x = jnp.concatenate(outputs, axis=-1)
        outputs, final = run(layer, x if seeds is None else dropout(x, seeds[depth], rate))
    return LSTMOutput(
        jnp.where(valid[..., None], sum(outputs[1:], outputs[0]), 0), final.sum(axis=0)
    )


def _packed(
    embedding: Float[Array, "vocabulary inputs"],
    layers: Sequence[Layer],
    tokens: Int[Array, "batch time"],
    lengths: Int[Array, " batch"],
    initial: Float[Array, "batch width"] | None,
    seeds: UInt32[Array, "layers batch time"] | None,
    rate: float,
) -> LSTMOutput:
    """Packs the batch, runs the stack on the packed rows, and unpacks the top layer's states."""
    batch, time = tokens.shape
    directions = len(layers[0].bias)
    layout = lay_out(lengths, time)
    count = len(layout.token)
    # The backward direction uses the same layout, with each sequence reversed within its rows. So
    # in direction d, row r reads the token that the forward direction reads in `forward_row[d, r]`.
    forward_row = jnp.stack([jnp.arange(count), layout.mirror][:directions])
    token = layout.token[forward_row]
    starting = jnp.where(layout.starts, layout.token // time, -1)
    table, sources = embedding, take_rows(tokens.ravel(), token)[..., None]
    for depth, layer in enumerate(layers):
        row_seeds = None if seeds is None else take_rows(seeds[depth].ravel(), token)
        rows = Rows(sources, row_seeds, starting, layout.steps)
        y = packed_layer(rate, layer, table, initial, rows)
        # A row of the next layer reads each direction's output for its token. Mirroring is its own
        # inverse, so `forward_row` also says in which row each direction has put that output.
        table = y.reshape(directions * count, -1)
        sources = forward_row.T[forward_row] + jnp.arange(directions)[None, None] * count
    row_of_token = [layout.row.ravel(), layout.mirrored_row.ravel()]
    steps = [move_rows(y[d], row_of_token[d], token[d]) for d in range(directions)]
    last = layout.row[jnp.arange(batch), lengths - 1]
    return LSTMOutput(sum(steps[1:], steps[0]).reshape(batch, time, -1), y[:, last].sum(axis=0))
