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

MIN_SIDE = 8  # the least of which unpadded convolutions leave a pixel

Samples = Float[Array, "samples ..."]
Latents = Float[Array, "samples components size"]


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether samples of this shape get convolutions rather than dense layers."""
    return len(shape) == 3 and min(shape[:2]) >= MIN_SIDE


class _Conv(Inline, ConvReLU):
    pass


class _ConvTranspose(Inline, ConvTranspose):
    pass


def _dense(size: int, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.glorot_uniform(), name=name)


class ConvExtractor(nn.Module):
    """The paper's `g` for images: from `(samples, height, width, channels)` to latents.

    For each component, a convolution of 32 channels, a max pool, one of 64, and a linear layer.

    Attributes:
        components: Latents have the shape `(samples, components, size)`.
        size: The units in each.
        padding: `valid` or `same`.
        pool_stride: That of the 2x2 max pool.
        kernels: `auto`, `tuned`, `fused` or `plain`.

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
    """The paper's `g` for words: for each component, dense layers of 96, 64 and `size` units.

    Attributes:
        components: Samples of any shape give latents of shape `(samples, components, size)`.
        size: The units in each.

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
    """The paper's `f`: one linear layer from each component's latent to the logits of its label.

    Attributes:
        classes: For each component, their number. It returns a list of `(samples, classes[k])`.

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
        raise NotImplementedError

    @nn.compact
    def parts(self, latents: Latents) -> list[Samples]:
        """Each network's output, which for an additive decoder is one component."""
        chex.assert_rank(latents, 3)
        inputs = latents if self.additive else latents.reshape(len(latents), 1, -1)
        return [self.network(inputs[:, k], k) for k in range(inputs.shape[1])]

    def __call__(self, latents: Latents) -> Samples:
        first, *rest = self.parts(latents)
        return sum(rest, first) / (1 + len(rest))


class ConvDecoder(_Decoder):
    """The paper's `h` for images: a linear layer and three transposed convolutions.

    Attributes:
        shape: From latents `(samples, components, size)` it makes images `(samples, *shape)`.
        additive: The mean of one network for each component, or else one that reads all latents.
        kernels: `auto`, `tuned`, `fused` or `plain`.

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
        coarse, kernels = (-(-height // 4), -(-width // 4), 32), self.kernels
        y: Any = nn.relu(_dense(math.prod(coarse), f"dense_{k}")(latent)).reshape(-1, *coarse)
        y = _ConvTranspose(64, 2, nn.relu, kernels=kernels, name=f"conv1_{k}")(y)
        y = _ConvTranspose(32, 2, nn.relu, keep_phases=True, kernels=kernels, name=f"conv2_{k}")(y)
        y = _ConvTranspose(channels, kernels=kernels, name=f"conv3_{k}")(y)
        return y[:, :height, :width]


class DenseDecoder(_Decoder):
    """The paper's `h` for words: dense layers of 64 and 96 units, and one to the sample.

    Attributes:
        shape: From latents `(samples, components, size)` it makes samples `(samples, *shape)`.
        additive: The mean of one network for each component, or else one that reads all latents.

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
