"""Stacked LSTMs over padded sequences, as Flax layers."""

from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compjax.ops import lstm_kernels
from compjax.ops.kernels import Kernels, choose_kernels
from compjax.ops.layers import pytorch_uniform
from compjax.ops.lstm_kernels import LSTMOutput, Stepper
from compjax.ops.lstm_packed import Layer


def init_layer(key: PRNGKeyArray, directions: int, inputs: int, width: int) -> dict[str, Array]:
    """Draws a layer's weights as PyTorch does. The bias is 1 for the forget gate, and else 0."""
    (input_key, hidden_key), uniform = jax.random.split(key), pytorch_uniform(width)
    return {
        "input_kernel": uniform(input_key, (directions, inputs, 4 * width)),
        "hidden_kernel": uniform(hidden_key, (directions, width, 4 * width)),
        "bias": jnp.zeros((directions, 4 * width)).at[:, width : 2 * width].set(1),
    }


class _Stack(nn.Module):
    """The base class of `LSTM` and `TokenLSTM`."""

    width: int
    layers: int = 1
    bidirectional: bool = False
    dropout: float = 0.0
    kernels: Kernels = "auto"

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    @nn.nowrap
    def _input_sizes(self, first: int) -> list[int]:
        return [first] + [self._directions * self.width] * (self.layers - 1)

    @nn.nowrap
    def _read(
        self,
        table: Float[Array, "entries inputs"],
        weights: Sequence[Layer],
        tokens: Int[Array, "batch time"],
        lengths: Int[Array, " batch"],
        initial: Float[Array, "batch width"] | None,
        train: bool,
    ) -> LSTMOutput:
        """Runs the stack over the input vectors `table[tokens]`."""
        chex.assert_shape(lengths, tokens.shape[:1])
        key = self.make_rng("dropout") if train and self.dropout else None
        arguments = table, weights, jnp.asarray(tokens), jnp.asarray(lengths), initial
        return lstm_kernels.lstm(
            key, *arguments, rate=self.dropout, kernels=choose_kernels(self.kernels)
        )


class LSTM(_Stack):
    """A stacked, optionally bidirectional LSTM (Hochreiter and Schmidhuber 1997) over vectors.

    ```
    i, f, g, o = split(x W + h U + b)
    c' = sigmoid(f) c + sigmoid(i) tanh(g)
    h' = sigmoid(o) tanh(c')
    ```

    The second direction reads each sequence backwards from its last token, and the next layer
    receives both directions concatenated. The `tuned` kernel, for CPUs, packs the sequences so that
    it spends no time on padding. The `fused` kernel, for accelerators, launches few GPU kernels.

    Attributes:
        width: The size of `h` and `c`.
        layers: The number of stacked layers.
        bidirectional: Whether a second direction reads backwards.
        dropout: The dropout rate on every layer's input during training. Dropout needs the RNG
            stream `dropout`.
        kernels: The implementation: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import ops
        >>> lstm = ops.LSTM(width=4, bidirectional=True)
        >>> inputs, lengths = jnp.ones((2, 5, 3)), jnp.array([5, 2])
        >>> (steps, final), variables = jax.jit(lstm.init_with_output)(
        ...     jax.random.key(0), inputs, lengths
        ... )
        >>> steps.shape, final.shape, bool(steps[1, 2:].any())
        ((2, 5, 4), (2, 4), False)
    """

    @nn.compact
    def weights(self, inputs: int) -> list[Layer]:
        """Returns the weights of each layer, for input vectors of size `inputs`."""
        return [
            Layer(**self.param(str(depth), init_layer, self._directions, size, self.width))
            for depth, size in enumerate(self._input_sizes(inputs))
        ]

    def __call__(
        self,
        inputs: Float[Array, "batch time inputs"],
        lengths: Int[Array, " batch"],
        initial: Float[Array, "batch width"] | None = None,
        *,
        train: bool = False,
    ) -> LSTMOutput:
        """Reads a padded batch, and returns the top layer's states as `steps` and `final`.

        `steps` has the shape `(batch, time, width)`, and is zero on padding. `final` has the shape
        `(batch, width)`. Both are summed over directions.

        Args:
            inputs: The input vectors, of shape `(batch, time, size)`.
            lengths: The length of each sequence, which must be at least 1.
            initial: The starting value of every `h` and `c`, of shape `(batch, width)`. The default
                is zero.
            train: Whether dropout is on.
        """
        chex.assert_rank(inputs, 3)
        batch, time, size = inputs.shape
        # The kernels look their inputs up in a table, so every position gets an entry of its own.
        table, indices = jnp.reshape(inputs, (-1, size)), jnp.arange(batch * time)
        weights = self.weights(size)
        return self._read(table, weights, indices.reshape(batch, time), lengths, initial, train)

    def stepper(self, embedding: Float[Array, "vocabulary inputs"]) -> Stepper:
        """Returns a unidirectional stepper, which reads one token at a time through `embedding`."""
        return Stepper.of(embedding, self.weights(embedding.shape[1]))


class TokenLSTM(_Stack, kw_only=True):
    """An embedding of size `width` followed by an `LSTM`, both initialized as in PyTorch.

    Attributes:
        vocabulary: The number of distinct tokens. The other attributes are the same as in `LSTM`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import ops
        >>> lstm = ops.TokenLSTM(width=4, layers=2, vocabulary=10, kernels="plain")
        >>> tokens, lengths = jnp.array([[3, 1, 4], [1, 5, 0]]), jnp.array([3, 2])
        >>> variables = jax.jit(lstm.init)(jax.random.key(0), tokens, lengths)
        >>> jax.jit(lstm.apply)(variables, tokens, lengths).final.shape
        (2, 4)
    """

    vocabulary: int

    def setup(self) -> None:
        shape, uniform = (self.vocabulary, self.width), pytorch_uniform(self.width)
        self.embedding = self.param("embedding", nn.initializers.normal(1), shape)

        def weight(name: str, *inputs: int) -> Array:
            return self.param(name, uniform, (self._directions, *inputs, 4 * self.width))

        self.weights = [
            Layer(
                weight(f"input_kernel_{depth}", size),
                weight(f"hidden_kernel_{depth}", self.width),
                weight(f"bias_{depth}"),
            )
            for depth, size in enumerate(self._input_sizes(self.width))
        ]

    def __call__(
        self,
        tokens: Int[Array, "batch time"],
        lengths: Int[Array, " batch"],
        initial: Float[Array, "batch width"] | None = None,
        *,
        train: bool = False,
    ) -> LSTMOutput:
        """Embeds `tokens` of shape `(batch, time)`, and reads them as `LSTM` reads vectors."""
        chex.assert_rank(tokens, 2)
        return self._read(self.embedding, self.weights, tokens, lengths, initial, train)

    def stepper(self) -> Stepper:
        """Returns a unidirectional stepper, which reads one token at a time, for decoding."""
        return Stepper.of(self.embedding, self.weights)
