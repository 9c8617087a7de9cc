"""3x3 convolutions over (batch, height, width, channels) images, as Flax layers."""

from collections.abc import Callable
from typing import Literal

import chex
import flax.linen as nn
from jaxtyping import Array, Float

from compjax.ops import conv_kernels
from compjax.ops.conv_kernels import Padding, Phases, Weights
from compjax.ops.kernels import Kernels, is_tuned


def _weights(layer: nn.Module, inputs: int, outputs: int) -> Weights:
    kernel = layer.param("kernel", nn.initializers.glorot_uniform(), (3, 3, inputs, outputs))
    return Weights(kernel, layer.param("bias", nn.initializers.zeros, (outputs,)))


class ConvReLU(nn.Module):
    """A 3x3 convolution, a ReLU and, optionally, a 2x2 max pool.

    On a CPU, XLA's convolution gradients are very slow inside a loop, so the tuned kernel uses
    matmuls instead. It is fastest on batches that are small enough to stay in the cache.

    Attributes:
        features: The number of output channels.
        padding: `valid` for no padding, or `same` for zero padding that keeps the size.
        pool_stride: The stride of the max pool, or None for no pooling.
        kernels: The implementation: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import ops
        >>> layer, images = ops.ConvReLU(8, pool_stride=2), jnp.ones((2, 28, 28, 1))
        >>> y, variables = jax.jit(layer.init_with_output)(jax.random.key(0), images)
        >>> y.shape, variables["params"]["kernel"].shape
        ((2, 13, 13, 8), (3, 3, 1, 8))
    """

    features: int
    padding: Padding = "valid"
    pool_stride: int | None = None
    kernels: Kernels = "auto"

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"]
    ) -> Float[Array, "batch new_height new_width features"]:
        """Applies the layer to images of shape `(batch, height, width, channels)`."""
        chex.assert_rank(x, 4)
        if self.padding not in ("valid", "same"):
            raise ValueError(f"padding must be 'valid' or 'same', not {self.padding!r}.")
        weights, tuned = _weights(self, x.shape[-1], self.features), is_tuned(self.kernels)
        if self.pool_stride is None:
            return nn.relu(conv_kernels.convolve(x, weights, self.padding, tuned=tuned))
        return conv_kernels.conv_relu_pool(x, weights, self.padding, self.pool_stride, tuned=tuned)


class ConvTranspose(nn.Module):
    """A 3x3 transposed convolution with SAME padding, as `flax.linen.ConvTranspose` computes it.

    At stride 2, the usual method inserts zeros between the pixels and then convolves. The tuned
    kernel never multiplies by those zeros. It computes the output as four *phases*, which are the
    half-size images `y[:, a::2, b::2]` for `a` and `b` in 0 and 1, and then interleaves them.

    Attributes:
        features: The number of output channels.
        stride: 1 to keep the height and the width, or 2 to double them.
        activation: An elementwise function that is applied to the output.
        keep_phases: Whether the tuned kernel returns the four phases without interleaving them.
            The next layer must then be a `ConvTranspose` of stride 1. This is faster if that
            layer has few features.
        kernels: The implementation: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import ops
        >>> layer = ops.ConvTranspose(3, stride=2, activation=jax.nn.relu)
        >>> y, _ = jax.jit(layer.init_with_output)(jax.random.key(0), jnp.ones((2, 7, 7, 8)))
        >>> y.shape
        (2, 14, 14, 3)
    """

    features: int
    stride: Literal[1, 2] = 1
    activation: Callable[[Array], Array] | None = None
    keep_phases: bool = False
    kernels: Kernels = "auto"

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"] | Phases
    ) -> Float[Array, "batch new_height new_width features"] | Phases:
        """Applies the layer to images of shape `(batch, height, width, channels)`, or to phases."""
        if self.stride not in (1, 2) or (self.stride == 2 and isinstance(x, Phases)):
            raise ValueError(
                f"stride must be 1 or 2, and 1 if the input is phases, not {self.stride}."
            )
        image = x.top_left if isinstance(x, Phases) else x
        chex.assert_rank(image, 4)
        weights, tuned = _weights(self, image.shape[-1], self.features), is_tuned(self.kernels)
        activation = self.activation or (lambda y: y)
        if isinstance(x, Phases):
            return activation(conv_kernels.convolve_phases(x, weights))
        if not tuned:
            return activation(conv_kernels.conv_transpose(x, weights, self.stride))
        if self.stride == 1:  # JAX does not flip the filter, so this is an ordinary convolution.
            return activation(conv_kernels.convolve(x, weights, "same", tuned=True))
        phases = Phases._make(map(activation, conv_kernels.upsample_to_phases(x, weights)))
        return phases if self.keep_phases else phases.interleaved()
