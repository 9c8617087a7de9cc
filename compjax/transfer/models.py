"""The extractors, the predictor and the decoders of the paper's appendix A.

All take a batch. Latents are (batch, components, size).
"""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from compjax.ops import conv
from compjax.ops.conv import Conv, Padding

MIN_SIDE = 8  # the least of which unpadded convolutions leave a pixel
_GLOROT = nn.initializers.glorot_uniform()


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether samples of this shape get convolutions rather than dense layers."""
    return len(shape) == 3 and min(shape[:2]) >= MIN_SIDE


def _dense(size: int, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=_GLOROT, name=name)


def _conv(module: nn.Module, name: str, inputs: int, outputs: int) -> Conv:
    kernel = module.param(f"{name}_kernel", _GLOROT, (3, 3, inputs, outputs))
    return Conv(kernel, module.param(f"{name}_bias", nn.initializers.zeros, (outputs,)))


class ConvExtractor(nn.Module):
    """For each component: convolution, max pool, convolution, linear layer."""

    components: int
    size: int
    padding: Padding
    pool_stride: int
    tuned: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        latents = []
        for k in range(self.components):
            first = _conv(self, f"conv1_{k}", x.shape[-1], 32)
            y = conv.conv_relu_pool(x, first, self.padding, self.pool_stride, tuned=self.tuned)
            y = conv.conv_relu(y, _conv(self, f"conv2_{k}", 32, 64), self.padding, tuned=self.tuned)
            latents.append(_dense(self.size, f"dense_{k}")(y.reshape(len(x), -1)))
        return jnp.stack(latents, axis=1)


class Decoder(nn.Module):
    """An additive decoder is the mean of one network per component.

    Otherwise one network reads all latents together.
    """

    shape: tuple[int, ...]
    additive: bool

    def network(self, latent: Array, k: int) -> Array:
        raise NotImplementedError

    @nn.compact
    def parts(self, latents: Array) -> list[Array]:
        inputs = latents if self.additive else latents.reshape(len(latents), 1, -1)
        return [self.network(inputs[:, k], k) for k in range(inputs.shape[1])]

    def __call__(self, latents: Array) -> Array:
        first, *rest = self.parts(latents)
        return sum(rest, first) / (1 + len(rest))


class ConvDecoder(Decoder):
    """A linear layer and three transposed convolutions, cropped to the input's size."""

    tuned: bool

    def network(self, latent: Array, k: int) -> Array:
        height, width, channels = self.shape
        coarse = (-(-height // 4), -(-width // 4), 32)
        y = nn.relu(_dense(math.prod(coarse), f"dense_{k}")(latent)).reshape(-1, *coarse)
        y = conv.upsample_relu(y, _conv(self, f"conv1_{k}", 32, 64), tuned=self.tuned)
        layers = _conv(self, f"conv2_{k}", 64, 32), _conv(self, f"conv3_{k}", 32, channels)
        return conv.upsample_relu_conv(y, *layers, tuned=self.tuned)[:, :height, :width]


def _perceptron(x: Array, sizes: tuple[int, ...], component: int) -> Array:
    for depth, size in enumerate(sizes, start=1):
        x = _dense(size, f"dense{depth}_{component}")(nn.relu(x) if depth > 1 else x)
    return x


class DenseExtractor(nn.Module):
    """For each component: three dense layers over the flattened input."""

    components: int
    size: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        flat, sizes = x.reshape(len(x), -1), (96, 64, self.size)
        return jnp.stack([_perceptron(flat, sizes, k) for k in range(self.components)], axis=1)


class DenseDecoder(Decoder):
    """Three dense layers."""

    def network(self, latent: Array, k: int) -> Array:
        return _perceptron(latent, (64, 96, math.prod(self.shape)), k).reshape(-1, *self.shape)


class Predictor(nn.Module):
    """One linear layer from each component's latent to the logits of its label."""

    classes: tuple[int, ...]

    @nn.compact
    def __call__(self, latents: Array) -> list[Array]:
        return [_dense(size, f"dense_{k}")(latents[:, k]) for k, size in enumerate(self.classes)]
