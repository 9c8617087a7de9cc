"""The extractors, the predictor and the decoders of the transfer paper's appendix A."""

import math
from typing import Any

import chex
import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from compjax.ops.conv import ConvReLU, ConvTranspose
from compjax.ops.conv_kernels import Padding
from compjax.ops.kernels import Kernels
from compjax.ops.layers import Inline

MIN_SIDE = 8  # The unpadded convolutions would leave no pixel of a smaller image.

Samples = Float[Array, "samples ..."]
Latents = Float[Array, "samples components size"]


def is_image(shape: tuple[int, ...]) -> bool:
    """Returns whether samples of this shape are read by convolutions rather than dense layers."""
    return len(shape) == 3 and min(shape[:2]) >= MIN_SIDE


class _Conv(Inline, ConvReLU):
    pass


class _ConvTranspose(Inline, ConvTranspose):
    pass


def _dense(size: int, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.glorot_uniform(), name=name)


class ConvExtractor(nn.Module):
    """The paper's extractor `g` for images of shape `(samples, height, width, channels)`.

    Each component has its own network: a convolution with 32 channels, max pooling, a convolution
    with 64 channels, and a linear layer.

    Attributes:
        components: The number of components. The output has the shape `(samples, components,
            size)`.
        size: The number of units in each latent.
        padding: The padding of the convolutions, `valid` or `same`.
        pool_stride: The stride of the 2x2 max pooling.
        kernels: The implementation of the convolutions: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> extractor, x = transfer.ConvExtractor(components=2), jnp.ones((3, 28, 28, 1))
        >>> jax.eval_shape(extractor.init_with_output, jax.random.key(0), x)[0].shape
        (3, 2, 32)
    """

    components: int
    size: int = 32
    padding: Padding = "valid"
    pool_stride: int = 2
    kernels: Kernels = "auto"

    @nn.compact
    def __call__(self, x: Float[Array, "samples height width channels"]) -> Latents:
        latents = []
        for k in range(self.components):
            y = _Conv(32, self.padding, self.pool_stride, self.kernels, name=f"conv1_{k}")(x)
            y = _Conv(64, self.padding, kernels=self.kernels, name=f"conv2_{k}")(y)
            latents.append(_dense(self.size, f"dense_{k}")(y.reshape(len(x), -1)))
        return jnp.stack(latents, axis=1)


class DenseExtractor(nn.Module):
    """The paper's extractor `g` for words, which accepts samples of any shape.

    Each component has its own network, with dense layers of 96, 64 and `size` units.

    Attributes:
        components: The number of components. The output has the shape `(samples, components,
            size)`.
        size: The number of units in each latent.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> extractor, x = transfer.DenseExtractor(components=2), jnp.ones((3, 18, 27))
        >>> jax.eval_shape(extractor.init_with_output, jax.random.key(0), x)[0].shape
        (3, 2, 32)
    """

    components: int
    size: int = 32

    @nn.compact
    def __call__(self, x: Samples) -> Latents:
        latents = []
        for k in range(self.components):
            y = nn.relu(_dense(96, f"dense1_{k}")(x.reshape(len(x), -1)))
            y = nn.relu(_dense(64, f"dense2_{k}")(y))
            latents.append(_dense(self.size, f"dense3_{k}")(y))
        return jnp.stack(latents, axis=1)


class Predictor(nn.Module):
    """The paper's predictor `f`: one linear layer from each latent to the logits of its label.

    Attributes:
        classes: The number of classes of each component. The output is a list whose entry `k` has
            the shape `(samples, classes[k])`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> predictor, latents = transfer.Predictor((10, 3)), jnp.ones((5, 2, 32))
        >>> logits, _ = jax.eval_shape(predictor.init_with_output, jax.random.key(0), latents)
        >>> [x.shape for x in logits]
        [(5, 10), (5, 3)]
    """

    classes: tuple[int, ...]

    @nn.compact
    def __call__(self, latents: Latents) -> list[Float[Array, "samples _"]]:
        chex.assert_shape(latents, (None, len(self.classes), None))
        return [_dense(size, f"dense_{k}")(latents[:, k]) for k, size in enumerate(self.classes)]


class _Decoder(nn.Module):
    shape: tuple[int, ...]
    additive: bool = True

    def network(self, latent: Float[Array, "samples size"], k: int) -> Samples:
        """Applies the layers of network number `k`."""
        raise NotImplementedError

    @nn.compact
    def parts(self, latents: Latents) -> list[Samples]:
        """Returns each network's output. In an additive decoder, each output is one component."""
        chex.assert_rank(latents, 3)
        inputs = latents if self.additive else latents.reshape(len(latents), 1, -1)
        return [self.network(inputs[:, k], k) for k in range(inputs.shape[1])]

    def __call__(self, latents: Latents) -> Samples:
        first, *rest = self.parts(latents)
        return sum(rest, first) / (1 + len(rest))


class ConvDecoder(_Decoder):
    """The paper's decoder `h` for images: a linear layer and three transposed convolutions.

    Attributes:
        shape: The shape of one sample. The decoder maps latents `(samples, components, size)` to
            `(samples, *shape)`.
        additive: Whether to average the outputs of one network per component. Otherwise a single
            network reads all latents.
        kernels: The implementation of the convolutions: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> decoder, latents = transfer.ConvDecoder((28, 28, 1)), jnp.ones((3, 2, 32))
        >>> jax.eval_shape(decoder.init_with_output, jax.random.key(0), latents)[0].shape
        (3, 28, 28, 1)
    """

    kernels: Kernels = "auto"

    def network(self, latent: Float[Array, "samples size"], k: int) -> Samples:
        height, width, channels = self.shape
        # Two convolutions of stride 2 enlarge this grid fourfold, and any excess is cropped.
        coarse, kernels = (math.ceil(height / 4), math.ceil(width / 4), 32), self.kernels
        y: Any = nn.relu(_dense(math.prod(coarse), f"dense_{k}")(latent)).reshape(-1, *coarse)
        y = _ConvTranspose(64, 2, nn.relu, kernels=kernels, name=f"conv1_{k}")(y)
        y = _ConvTranspose(32, 2, nn.relu, keep_phases=True, kernels=kernels, name=f"conv2_{k}")(y)
        y = _ConvTranspose(channels, kernels=kernels, name=f"conv3_{k}")(y)
        return y[:, :height, :width]


class DenseDecoder(_Decoder):
    """The paper's decoder `h` for words: dense layers of 64 and 96 units, and a linear output.

    Attributes:
        shape: The shape of one sample. The decoder maps latents `(samples, components, size)` to
            `(samples, *shape)`.
        additive: Whether to average the outputs of one network per component. Otherwise a single
            network reads all latents.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> decoder, latents = transfer.DenseDecoder((18, 27)), jnp.ones((3, 2, 32))
        >>> jax.eval_shape(decoder.init_with_output, jax.random.key(0), latents)[0].shape
        (3, 18, 27)
    """

    def network(self, latent: Float[Array, "samples size"], k: int) -> Samples:
        y = nn.relu(_dense(64, f"dense1_{k}")(latent))
        y = nn.relu(_dense(96, f"dense2_{k}")(y))
        return _dense(math.prod(self.shape), f"dense3_{k}")(y).reshape(-1, *self.shape)
