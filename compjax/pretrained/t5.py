"""The T5 encoder-decoder (Raffel et al. 2020) as pure functions of a dictionary of weights.

Weights have names such as `decoder/3/cross/query`, and a kernel has the shape `(inputs, outputs)`.
Two kinds of optional entry extend a pretrained model:

- `NAME/down` and `NAME/up` are a low-rank adapter (Hu et al. 2022). The layer `NAME` then computes
  `x @ NAME + x @ down @ up`.
- `embedding/added` and `output/added` are the rows of added tokens, whose ids follow the others.
"""

import dataclasses
import functools
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from compjax.ops.dropout import dropout, scramble

Weights = Mapping[str, Array]
Attend = Callable[[str, Array], Array]
"""A function from an attention layer's name and its normalized input to its heads' outputs."""

START, END = 0, 1
"""The id that the decoder reads first, which also pads, and the id that ends every sequence."""
MASKED = -1e9


class Rows(NamedTuple):
    """Rows of token ids. A row may hold several sequences, one after another.

    Attributes:
        ids: The ids, of shape `(rows, time)`. Each sequence includes its end token.
        segments: The number of each id's sequence within its row, from 1, or 0 on padding. A target
            attends to the source that has the same row and number. For one sequence in each row,
            this is the `attention_mask` of `transformers`.

    Examples:
        >>> import numpy as np
        >>> from compjax import pretrained
        >>> two = pretrained.Rows(np.array([[7, 1, 9, 8, 1, 0]]), np.array([[1, 1, 2, 2, 2, 0]]))
    """

    ids: Int[ArrayLike, "rows time"]
    segments: Int[ArrayLike, "rows time"]


class _Dropout(NamedTuple):
    """Dropout for one stack of layers. Each place of use derives its masks from its name."""

    rate: float = 0.0
    seeds: UInt32[Array, "rows time"] | None = None

    def __call__(self, name: str, x: Array) -> Array:
        if self.seeds is None:
            return x
        seeds = self.seeds + np.uint32(zlib.crc32(name.encode()))
        if x.ndim == 4:  # These are attention weights, of shape (rows, heads, time, keys).
            seeds = seeds[:, None] + jnp.arange(x.shape[1], dtype=jnp.uint32)[None, :, None]
        return dropout(x, scramble(seeds), self.rate)


_NO_DROPOUT = _Dropout()


@jax.custom_jvp
def _matmul(x: Array, kernel: Array) -> Array:
    """Returns `x @ kernel`, and keeps the transpose of `x` for the kernel's gradient.

    On a CPU, XLA would fold that transpose into the product, and then choose a routine that is
    about 1.7 times slower. A barrier keeps the two apart.
    """
    return x @ kernel


@functools.partial(_matmul.defjvp, symbolic_zeros=True)
def _matmul_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    (x, kernel), (x_change, kernel_change) = primals, tangents
    terms = [] if isinstance(x_change, SymbolicZero) else [x_change @ kernel]
    if not isinstance(kernel_change, SymbolicZero):
        transposed = lax.platform_dependent(x, cpu=_transposed_apart, default=jnp.transpose)
        terms.append(transposed.T @ kernel_change)
    return x @ kernel, functools.reduce(jnp.add, terms)


def _transposed_apart(x: Array) -> Array:
    return lax.optimization_barrier(lax.optimization_barrier(x).T)


def linear(weights: Weights, name: str, x: Array) -> Array:
    """Applies a dense layer, and its adapter if it has one."""
    flat = x.reshape(-1, x.shape[-1])
    y = _matmul(flat, weights[name])
    if f"{name}/down" in weights:
        y += flat @ weights[f"{name}/down"] @ weights[f"{name}/up"]
    return y.reshape(*x.shape[:-1], -1)


@dataclasses.dataclass(frozen=True)
class T5:
    """The architecture of a T5 or Flan-T5 model. It holds no weights, and its methods are pure.

    The defaults are those of `t5-small`. `load_t5` returns a model together with its weights.

    Attributes:
        vocabulary: The number of pretrained token embeddings.
        width: The size of embeddings and hidden states.
        heads: The number of attention heads.
        head_width: The size of each head's queries, keys and values.
        hidden: The number of hidden units in each feed-forward layer.
        encoder_layers: The number of layers in the encoder.
        decoder_layers: The number of layers in the decoder.
        gated: Whether the feed-forward layers are gated GELUs, as in Flan-T5, and not ReLUs.
        tied: Whether the output layer is the embedding matrix.
        scaled: Whether the decoder's output is divided by the square root of `width`.
        buckets: The number of classes of relative position.
        max_distance: The distance beyond which all positions share a class.
        epsilon: What layer normalization adds to the mean square.

    Examples:
        >>> import jax, numpy as np
        >>> from compjax import pretrained
        >>> model = pretrained.T5(vocabulary=10, width=8, heads=2, head_width=4, hidden=16)
        >>> weights = {name: np.ones(shape, "f") for name, shape in model.shapes.items()}
        >>> rows = pretrained.Rows(np.array([[5, 3, 1]]), np.array([[1, 1, 1]]))
        >>> jax.eval_shape(model.logits, weights, rows, rows).shape
        (1, 3, 10)
    """

    vocabulary: int = 32_128
    width: int = 512
    heads: int = 8
    head_width: int = 64
    hidden: int = 2_048
    encoder_layers: int = 6
    decoder_layers: int = 6
    gated: bool = False
    tied: bool = True
    scaled: bool = True
    buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each pretrained weight, by name."""
        inner, table = self.heads * self.head_width, (self.vocabulary, self.width)
        attention: dict[str, tuple[int, ...]] = {"output": (inner, self.width)}
        attention |= dict.fromkeys(["query", "key", "value"], (self.width, inner))
        mlp: dict[str, tuple[int, ...]] = {"output": (self.hidden, self.width)}
        mlp |= dict.fromkeys(["input", "gate"][: 1 + self.gated], (self.width, self.hidden))
        shapes: dict[str, tuple[int, ...]] = {"embedding": table}
        shapes |= {} if self.tied else {"output": table}
        for stack, layers, parts in [
            ("encoder", self.encoder_layers, {"self": attention, "mlp": mlp}),
            ("decoder", self.decoder_layers, {"self": attention, "cross": attention, "mlp": mlp}),
        ]:
            shapes[f"{stack}/positions"] = self.buckets, self.heads
            shapes[f"{stack}/norm"] = (self.width,)
            for layer in range(layers):
                for part, kernels in parts.items():
                    for name, shape in (kernels | {"norm": (self.width,)}).items():
                        shapes[f"{stack}/{layer}/{part}/{name}"] = shape
        return shapes

    def adapters(self, key: PRNGKeyArray, rank: int) -> dict[str, Array]:
        """Returns a low-rank adapter for every dense layer. At first they change no output."""
        kernels = {x: shape for x, shape in self.shapes.items() if x.count("/") == 3 and shape[1:]}
        sizes = [inputs for inputs, _ in kernels.values()]
        downs = jnp.split(jax.random.normal(key, (sum(sizes), rank)), np.cumsum(sizes)[:-1])
        adapters = {}
        for (name, (inputs, outputs)), down in zip(kernels.items(), downs, strict=True):
            adapters[f"{name}/down"] = down / math.sqrt(inputs)
            adapters[f"{name}/up"] = jnp.zeros((rank, outputs))
        return adapters

    def added_tokens(self, key: PRNGKeyArray, weights: Weights, count: int) -> dict[str, Array]:
        """Returns rows for new tokens, drawn with the mean and the spread of the known rows."""
        noise = jax.random.normal(key, (count, self.width))
        return {
            f"{name}/added": weights[name].mean(axis=0)[None] + noise * weights[name].std()
            for name in ("embedding", "output")
            if count and name in weights
        }

    def logits(
        self,
        weights: Weights,
        sources: Rows,
        targets: Rows,
        key: Array | None = None,
        dropout: float = 0.1,
    ) -> Float[Array, "rows time tokens"]:
        """Returns the logits of each target token, given its source and the tokens before it.

        With a `key`, or one for each row, units and attention weights are dropped at the rate
        `dropout`.
        """
        return self.output(weights, self._decode(weights, sources, targets, key, dropout))

    def token_losses(
        self,
        weights: Weights,
        sources: Rows,
        targets: Rows,
        key: Array | None = None,
        dropout: float = 0.1,
    ) -> Float[Array, "rows time"]:
        """Returns the cross-entropy of each target token under `logits`, and 0 on padding."""
        x = self._decode(weights, sources, targets, key, dropout)
        name = self._output_name
        # The target's logit comes from its own row, so no gradient is scattered into all logits.
        chosen = (x * self._rows_of(weights, name, jnp.asarray(targets.ids))).sum(axis=-1)
        totals = [jax.nn.logsumexp(each, axis=-1) for each in self._logit_parts(weights, x)]
        losses = jax.nn.logsumexp(jnp.stack(totals), axis=0) - chosen
        return jnp.where(jnp.asarray(targets.segments) > 0, losses, 0)

    def encode(
        self, weights: Weights, sources: Rows, drop: _Dropout = _NO_DROPOUT
    ) -> Float[Array, "rows time width"]:
        """Returns the encoder's last hidden states."""
        ids, segments = map(jnp.asarray, sources)
        bias = self._bias(weights, "encoder", _same(segments, segments))

        def attend(name: str, x: Array) -> Array:
            return self._attention(weights, name, x, x, bias, drop)

        return self.stack(weights, "encoder", ids, attend, drop)

    def stack(
        self, weights: Weights, stack: str, ids: Array, attend: Attend, drop: _Dropout = _NO_DROPOUT
    ) -> Array:
        """Runs the `encoder` or the `decoder` on token ids, with the given kind of attention."""
        is_decoder = stack == "decoder"
        x = drop("embedding", self._rows_of(weights, "embedding", ids))
        for layer in range(self.decoder_layers if is_decoder else self.encoder_layers):
            for part in ("self", "cross", "mlp") if is_decoder else ("self", "mlp"):
                name = f"{stack}/{layer}/{part}"
                y = self._norm(weights[f"{name}/norm"], x)
                y = self._hidden(weights, name, y, drop) if part == "mlp" else attend(name, y)
                x += drop(f"{name}/output", linear(weights, f"{name}/output", y))
        x = drop("last", self._norm(weights[f"{stack}/norm"], x))
        return x * self.width**-0.5 if is_decoder and self.scaled else x

    def output(self, weights: Weights, x: Array) -> Array:
        """Turns the decoder's hidden states into logits."""
        return jnp.concatenate(self._logit_parts(weights, x), axis=-1)

    def split_heads(self, weights: Weights, name: str, x: Array) -> Array:
        """Applies a dense layer, and splits the last axis into `(heads, head_width)`."""
        return linear(weights, name, x).reshape(*x.shape[:-1], self.heads, self.head_width)

    def position_classes(self, stack: str, offsets: np.ndarray) -> np.ndarray:
        """Returns the class of each offset, which is a key's position minus its query's.

        Near offsets have a class each, and the classes of far ones grow logarithmically. The
        encoder spends half of its classes on each direction.
        """
        is_causal = stack == "decoder"
        count = self.buckets if is_causal else self.buckets // 2
        distances, near = np.maximum(-offsets, 0) if is_causal else abs(offsets), count // 2
        ratios = np.maximum(distances, 1).astype(np.float32) / near
        far = np.log(ratios) / math.log(self.max_distance / near) * (count - near)
        classes = np.where(distances < near, distances, np.minimum(near + far, count - 1))
        return classes.astype(np.int32) + (0 if is_causal else count * (offsets > 0))

    def _decode(
        self, weights: Weights, sources: Rows, targets: Rows, key: Array | None, rate: float
    ) -> Array:
        source_drop = target_drop = _NO_DROPOUT
        if key is not None and rate:
            sizes = [np.shape(rows.ids)[1] for rows in (sources, targets)]
            if not jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
                key = jax.random.wrap_key_data(key)
            keys = key if key.ndim else jax.random.split(key, np.shape(targets.ids)[0])
            seeds = jax.vmap(lambda each: jax.random.bits(each, (sum(sizes),), jnp.uint32))(keys)
            source_drop, target_drop = (_Dropout(rate, x) for x in jnp.split(seeds, sizes[:1], 1))
        memory = self.encode(weights, sources, source_drop)
        ids, segments = map(jnp.asarray, targets)
        is_earlier = np.tri(ids.shape[1], dtype=bool)[None, None]
        own_bias = self._bias(weights, "decoder", _same(segments, segments) & is_earlier)
        cross_bias = jnp.where(_same(segments, jnp.asarray(sources.segments)), 0.0, MASKED)

        def attend(name: str, x: Array) -> Array:
            keys, bias = (memory, cross_bias) if name.endswith("cross") else (x, own_bias)
            return self._attention(weights, name, x, keys, bias, target_drop)

        before, segments_before = (jnp.pad(x[:, :-1], ((0, 0), (1, 0))) for x in (ids, segments))
        inputs = jnp.where(segments_before == segments, before, START)
        return self.stack(weights, "decoder", inputs, attend, target_drop)

    def _attention(
        self, weights: Weights, name: str, x: Array, memory: Array, bias: Array, drop: _Dropout
    ) -> Array:
        query = self.split_heads(weights, f"{name}/query", x)
        keys, values = (self.split_heads(weights, f"{name}/{y}", memory) for y in ("key", "value"))
        shares = drop(name, jax.nn.softmax(jnp.einsum("rqhd,rkhd->rhqk", query, keys) + bias))
        return jnp.einsum("rhqk,rkhd->rqhd", shares, values).reshape(*x.shape[:2], -1)

    def _bias(self, weights: Weights, stack: str, is_visible: Array) -> Array:
        """Returns the learned bias of each pair of positions, or a mask where they cannot meet."""
        places = np.arange(is_visible.shape[-1])
        by_offset = self.position_classes(stack, np.arange(1 - len(places), len(places)))
        offsets = jnp.arange(len(places))[None] - jnp.arange(len(places))[:, None] + places[-1]
        bias = jnp.asarray(weights[f"{stack}/positions"])[by_offset][offsets]
        return jnp.where(is_visible, bias.transpose(2, 0, 1)[None], MASKED)

    def _hidden(self, weights: Weights, name: str, x: Array, drop: _Dropout) -> Array:
        y = linear(weights, f"{name}/input", x)
        if self.gated:
            return drop(name, y * jax.nn.gelu(linear(weights, f"{name}/gate", x)))
        return drop(name, jax.nn.relu(y))

    def _norm(self, scale: Array, x: Array) -> Array:
        mean_square = (x * x).mean(axis=-1, keepdims=True)
        return x * lax.rsqrt(mean_square + self.epsilon) * jnp.broadcast_to(scale, x.shape)

    @property
    def _output_name(self) -> str:
        return "embedding" if self.tied else "output"

    def _logit_parts(self, weights: Weights, x: Array) -> list[Array]:
        """Returns the logits of the pretrained tokens, and those of any added tokens."""
        names = [x for x in (self._output_name, f"{self._output_name}/added") if x in weights]
        flat = x.reshape(-1, self.width)
        return [(flat @ weights[name].T).reshape(*x.shape[:-1], -1) for name in names]

    def _rows_of(self, weights: Weights, name: str, ids: Array) -> Array:
        rows = jnp.take(weights[name], ids, axis=0, mode="clip")
        if (added := weights.get(f"{name}/added")) is None:
            return rows
        others = jnp.take(added, jnp.maximum(ids - self.vocabulary, 0), axis=0, mode="clip")
        return jnp.where((ids < self.vocabulary)[..., None], rows, others)


def _same(queries: Array, keys: Array) -> Bool[Array, "rows 1 queries keys"]:
    """Returns whether each query and each key belong to the same sequence."""
    return queries[:, None, :, None] == keys[:, None, None, :]
