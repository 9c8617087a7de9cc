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

    Inside a loop, XLA's convolution gradients are very slow on a CPU. The tuned kernel is matmuls,
    and wants batches that are small enough to stay in cache.

    Attributes:
        features: The output's channels.
        padding: `valid` or `same`.
        pool_stride: That of the max pool; None for no pool.
        kernels: `auto`, `tuned`, `fused` or `plain`.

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
        """Takes images of shape `(batch, height, width, channels)`."""
        chex.assert_rank(x, 4)
        if self.padding not in ("valid", "same"):
            raise ValueError(f"padding must be 'valid' or 'same', not {self.padding!r}.")
        weights, tuned = _weights(self, x.shape[-1], self.features), is_tuned(self.kernels)
        if self.pool_stride is None:
            return nn.relu(conv_kernels.convolve(x, weights, self.padding, tuned=tuned))
        return conv_kernels.conv_relu_pool(x, weights, self.padding, self.pool_stride, tuned=tuned)


class ConvTranspose(nn.Module):
    """A 3x3 transposed convolution with SAME padding, as `flax.linen.ConvTranspose` computes it.

    At stride 2, the tuned kernel forms the output's four sub-pixel phases apart, and so never
    multiplies by an inserted zero.

    Attributes:
        features: The output's channels.
        stride: 1, or 2 to double the height and the width.
        activation: An elementwise function for the output.
        keep_phases: Lets the tuned kernel return those phases in place of the image. Only a
            `ConvTranspose` of stride 1 takes them, and is faster for it if it has few features.
        kernels: `auto`, `tuned`, `fused` or `plain`.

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
        """Takes images of shape `(batch, height, width, channels)`."""
        if self.stride not in (1, 2) or (self.stride == 2 and isinstance(x, Phases)):
            raise ValueError(f"stride must be 1 or 2, and 1 for phases, not {self.stride}.")
        image = x.top_left if isinstance(x, Phases) else x
        chex.assert_rank(image, 4)
        weights, tuned = _weights(self, image.shape[-1], self.features), is_tuned(self.kernels)
        activation = self.activation or (lambda y: y)
        if isinstance(x, Phases):
            return activation(conv_kernels.convolve_phases(x, weights))
        if not tuned:
            return activation(conv_kernels.conv_transpose(x, weights, self.stride))
        if self.stride == 1:  # JAX does not flip the kernel, so this is a plain convolution
            return activation(conv_kernels.convolve(x, weights, "same", tuned=True))
        phases = Phases._make(map(activation, conv_kernels.upsample_to_phases(x, weights)))
        return phases if self.keep_phases else phases.interleaved()
