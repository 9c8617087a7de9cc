"""Attention with relative positions, and the pre-norm Transformer blocks that are built from it."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from compjax.ops.dropout import dropout

States = Float[Array, "batch time width"]
Heads = Float[Array, "batch heads time size"]
Mask = Bool[Array, "#batch _ _"]  # queries by keys; a single row applies to all queries
Cache = tuple[Float[Array, "batch heads room size"], Float[Array, "batch heads room size"]]

_ROTARY_BASE = 1_000.0  # This makes the longest wavelength comparable to the longest line.
_MAX_DISTANCE = 24  # Larger distances between two words are clipped to this one.
_MASKED = -1e9


class KeysAndValues(NamedTuple):
    """A sequence that an attention layer can attend to, with the mask of its visible positions."""

    keys: Float[Array, "#batch heads keys size"]
    values: Float[Array, "#batch heads keys size"]
    mask: Mask


class TokenDropout(NamedTuple):
    """Dropout with one seed for each token, so that a token keeps its mask when rows are packed.

    Without seeds, it does nothing.
    """

    seeds: UInt32[Array, "batch time"] | None = None
    rate: float = 0.0

    def fold_in(self, number: int) -> "TokenDropout":
        """Returns a dropout with different masks, for the layer or sublayer with this number."""
        if self.seeds is None:
            return self
        offset = np.uint32((number + 1) * 0x632BE5AB % 2**32)
        return TokenDropout(self.seeds * np.uint32(69069) + offset, self.rate)

    def __call__(self, x: States) -> States:
        return x if self.seeds is None else dropout(x, self.seeds, self.rate)


def rotate(x: Heads, positions: Int[Array, " time"]) -> Heads:
    """Applies the rotary position embedding of Su et al. 2021 to queries or keys.

    The dot product of a rotated query and key depends on their positions only through the distance.
    """
    first, second = jnp.split(x, 2, axis=-1)
    frequencies = _ROTARY_BASE ** -np.linspace(0, 1, first.shape[-1], endpoint=False)
    angles = jnp.outer(positions, jnp.asarray(frequencies))[None, None]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


class Attention(nn.Module):
    """Multi-head attention, whose keys and values are computed separately so they can be reused.

    With `relative_values`, each value also gets a learned embedding of its distance from the query,
    as in Shaw et al. 2018.
    """

    width: int
    heads: int
    relative_values: bool = False

    def setup(self) -> None:
        self.query, self.key, self.value, self.output = (
            nn.Dense(self.width, use_bias=False) for _ in range(4)
        )
        if self.relative_values:
            shape = 2 * _MAX_DISTANCE + 1, self.width // self.heads
            self.distances = self.param("distances", nn.initializers.normal(1), shape)

    def _split_heads(self, x: States) -> Heads:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def project(self, x: States, mask: Mask, positions: Array | None = None) -> KeysAndValues:
        """Returns the keys and values of a sequence. The keys are rotated by any `positions`."""
        keys, values = self._split_heads(self.key(x)), self._split_heads(self.value(x))
        return KeysAndValues(keys if positions is None else rotate(keys, positions), values, mask)

    def __call__(
        self,
        x: States,
        source: KeysAndValues,
        positions: Array | None = None,
        support: KeysAndValues | None = None,
    ) -> States:
        """Attends from `x` to `source` and to any `support`, with one softmax over both.

        Attention to the support ignores positions, so the order of its examples does not matter.
        """
        queries = self._split_heads(self.query(x)) / math.sqrt(self.width // self.heads)
        rotated = queries if positions is None else rotate(queries, positions)
        scores = jnp.where(source.mask[:, None], rotated @ source.keys.mT, _MASKED)
        if support is None:
            weights = jax.nn.softmax(scores)
            read = weights @ source.values
        else:
            support_scores = jnp.where(support.mask[:, None], queries @ support.keys.mT, _MASKED)
            both = jax.nn.softmax(jnp.concatenate([scores, support_scores], axis=-1))
            weights, support_weights = jnp.split(both, [scores.shape[-1]], axis=-1)
            read = weights @ source.values + support_weights @ support.values
        if self.relative_values:
            indices = np.arange(x.shape[1])
            distance = (indices[None] - indices[:, None]).clip(-_MAX_DISTANCE, _MAX_DISTANCE)
            read += jnp.einsum("bhqk,qkd->bhqd", weights, self.distances[distance + _MAX_DISTANCE])
        return self.output(read.swapaxes(1, 2).reshape(x.shape))


class FeedForward(nn.Module):
    """A layer norm, followed by an MLP whose hidden layer is twice as wide as its input."""

    @nn.compact
    def __call__(self, x: States) -> States:
        # Flax numbers the layers as they are constructed, so the outer one is stored as `Dense_0`.
        return nn.Dense(x.shape[-1])(nn.relu(nn.Dense(2 * x.shape[-1])(nn.LayerNorm()(x))))


class EncoderBlock(nn.Module):
    """Self-attention, which may also read a support, followed by an MLP."""

    width: int
    heads: int

    def setup(self) -> None:
        self.norm, self.feed_forward = nn.LayerNorm(), FeedForward()
        self.attention = Attention(self.width, self.heads, relative_values=True)

    def project_support(self, x: States, valid: Bool[Array, "batch time"]) -> KeysAndValues:
        """Joins all support examples into one sequence of keys and values for every query."""
        joined = self.norm(x).reshape(1, -1, self.width)
        return self.attention.project(joined, valid.reshape(1, 1, -1))

    def __call__(
        self, x: States, mask: Mask, support: KeysAndValues | None, drop: TokenDropout
    ) -> States:
        normed, positions = self.norm(x), jnp.arange(x.shape[1])
        source = self.attention.project(normed, mask, positions)
        x += drop.fold_in(0)(self.attention(normed, source, positions, support))
        return x + drop.fold_in(1)(self.feed_forward(x))


class DecoderBlock(nn.Module):
    """Self-attention, followed by attention to the encoded command and by an MLP."""

    width: int
    heads: int

    def setup(self) -> None:
        self.norm, self.cross_norm = nn.LayerNorm(), nn.LayerNorm()
        self.feed_forward = FeedForward()
        self.attention, self.cross_attention = (Attention(self.width, self.heads) for _ in range(2))

    def __call__(self, x: States, mask: Mask, command: KeysAndValues, drop: TokenDropout) -> States:
        normed, positions = self.norm(x), jnp.arange(x.shape[1])
        source = self.attention.project(normed, mask, positions)
        return self._finish(x, self.attention(normed, source, positions), command, drop)

    def step(
        self, x: States, step: Int[Array, ""], cache: Cache, command: KeysAndValues
    ) -> tuple[States, Cache]:
        """Processes one token of each sequence, and adds its key and value to the cache."""
        normed, limit = self.norm(x), cache[0].shape[2]
        new = self.attention.project(normed, (jnp.arange(limit) <= step)[None, None], step[None])
        keys = lax.dynamic_update_slice_in_dim(cache[0], new.keys, step, 2)
        values = lax.dynamic_update_slice_in_dim(cache[1], new.values, step, 2)
        read = self.attention(normed, KeysAndValues(keys, values, new.mask), step[None])
        return self._finish(x, read, command, TokenDropout()), (keys, values)

    def _finish(
        self, x: States, read: States, command: KeysAndValues, drop: TokenDropout
    ) -> States:
        """Adds what self-attention has read, and applies the other two sublayers."""
        x += drop.fold_in(0)(read)
        x += drop.fold_in(1)(self.cross_attention(self.cross_norm(x), command))
        return x + drop.fold_in(2)(self.feed_forward(x))
