"""Small layers that the learners share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compjax.meta.corpus import Examples, Sequences
from compjax.ops.lstm import Layer, Reading, lstm


class Affine(NamedTuple):
    kernel: Array
    bias: Array


def uniform(key: PRNGKeyArray, shape: tuple[int, ...], fan_in: int) -> Array:
    """PyTorch's default for LSTM and linear layers, with which the paper's model was trained."""
    bound = 1 / math.sqrt(fan_in)
    return jax.random.uniform(key, shape, jnp.float32, -bound, bound)


def init_affine(key: PRNGKeyArray, inputs: int, outputs: int) -> Affine:
    return Affine(uniform(key, (inputs, outputs), inputs), jnp.zeros(outputs))


def init_lstm(
    key: PRNGKeyArray, inputs: int, width: int, depth: int, directions: int
) -> tuple[Layer, ...]:
    def layer(key: PRNGKeyArray, inputs: int) -> Layer:
        first, second = jax.random.split(key)
        return Layer(
            uniform(first, (directions, inputs, 4 * width), width),
            uniform(second, (directions, width, 4 * width), width),
            jnp.zeros((directions, 4 * width)).at[:, width : 2 * width].set(1),  # forget gates
        )

    sizes = [inputs, *[directions * width] * (depth - 1)]
    return tuple(map(layer, jax.random.split(key, depth), sizes))


def affine(weights: Affine, x: Array) -> Array:
    y = x @ weights.kernel
    return y + jnp.broadcast_to(weights.bias, y.shape)


def head(weights: Sequence[Affine], x: Array) -> Array:
    for hidden in weights[:-1]:
        x = jnp.tanh(affine(hidden, x))
    return affine(weights[-1], x)


def read(
    stack: Sequence[Layer],
    inputs: Float[Array, "batch time inputs"],
    lengths: Int[Array, " batch"],
    *,
    tuned: bool,
) -> Reading:
    """`lstm` over vectors rather than tokens."""
    batch, time, size = inputs.shape
    places = jnp.arange(batch * time).reshape(batch, time)
    return lstm(None, inputs.reshape(-1, size), stack, places, lengths, rate=0.0, tuned=tuned)


def valid(sequences: Sequences) -> Array:
    return jnp.arange(sequences.tokens.shape[1])[None] < sequences.lengths[:, None]


def stack(*parts: Sequences) -> Sequences:
    time = max(part.tokens.shape[1] for part in parts)
    tokens = [jnp.pad(part.tokens, ((0, 0), (0, time - part.tokens.shape[1]))) for part in parts]
    return Sequences(jnp.concatenate(tokens), jnp.concatenate([part.lengths for part in parts]))


def joined(*parts: Examples) -> Examples:
    return Examples(*map(stack, *parts))
