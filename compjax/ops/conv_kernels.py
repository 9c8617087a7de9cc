"""The implementations of the layers in `conv.py`: tuned for CPUs, and plain for reference.

Inside a loop, XLA's convolution gradients reach only a few percent of a CPU's peak speed. The tuned
kernels are written as shifts and matmuls, so autodiff makes their gradients shifts and matmuls too.
They are fastest on batches that are small enough to stay in the cache.

A *tap* is one of the nine positions of a 3x3 filter. A *phase* is one of the four positions in a
2x2 block of pixels, or the half-size image of all the pixels in that position.
"""

import itertools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Padding = Literal["valid", "same"]
Image = Float[Array, "batch height width channels"]
Output = Float[Array, "batch new_height new_width outputs"]

_LAYOUT = ("NHWC", "HWIO", "NHWC")
_TAPS = list(itertools.product(range(3), repeat=2))
_PHASES = list(itertools.product(range(2), repeat=2))
# Along one axis, a stride-2 transposed convolution is out[2i] = k[0] x[i-1] + k[2] x[i] and
# out[2i+1] = k[1] x[i]. This lists each term as (tap, shift), for even and then for odd outputs.
_TERMS = (((0, 1), (2, 0)), ((1, 0),))


class Weights(NamedTuple):
    """The parameters of one convolution."""

    kernel: Float[Array, "3 3 inputs outputs"]
    bias: Float[Array, " outputs"]


class Phases(NamedTuple):
    """An image split into four half-size images. For example, `top_right` is `x[:, 0::2, 1::2]`."""

    top_left: Image
    top_right: Image
    bottom_left: Image
    bottom_right: Image

    def interleaved(self) -> Float[Array, "batch height width channels"]:
        """Returns the full-size image."""
        batch, height, width, _ = self.top_left.shape
        rows = [jnp.concatenate(pair, axis=-1) for pair in (self[:2], self[2:])]
        return jnp.stack(rows, axis=2).reshape(batch, 2 * height, 2 * width, -1)


def _biased(x: Array, bias: Array) -> Array:
    return x + bias[None, None, None]


def _matmul(x: Array, kernel: Array) -> Array:
    """Multiplies the channels of every pixel by a matrix, in one two-dimensional matmul."""
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], -1)


def _shift(x: Array, down: int, right: int) -> Array:
    """Shifts images down and to the right by these numbers of pixels, filling in zeros."""
    padding = [(0, 0, 0), (down, -down, 0), (right, -right, 0)] + [(0, 0, 0)] * (x.ndim - 3)
    return lax.pad(x, jnp.zeros((), x.dtype), padding)


def _pad(x: Array, padding: Padding) -> Array:
    return jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))) if padding == "same" else x


def _correlate(x: Array, kernel: Array) -> Array:
    """Convolves without padding, as one matmul over the 3x3 patches of all pixels (im2col)."""
    height, width = x.shape[1] - 2, x.shape[2] - 2
    patches = jnp.concatenate([x[:, i : i + height, j : j + width] for i, j in _TAPS], axis=-1)
    return _matmul(patches, kernel.reshape(-1, kernel.shape[-1]))


def convolve(x: Image, layer: Weights, padding: Padding, *, tuned: bool) -> Output:
    """Applies a convolution of stride 1, and adds the bias."""
    if tuned:
        y = _correlate(_pad(x, padding), layer.kernel)
    else:
        y = lax.conv_general_dilated(x, layer.kernel, (1, 1), padding.upper(), None, None, _LAYOUT)
    return _biased(y, layer.bias)


def conv_relu_pool(
    x: Image, layer: Weights, padding: Padding, stride: int, *, tuned: bool
) -> Output:
    """Applies a convolution, a ReLU and a 2x2 max pool.

    The tuned kernel computes a separate convolution for each of the four positions in a pooling
    window. Pooling is then an elementwise maximum of four arrays. The bias and the ReLU commute
    with the maximum, so they come last, when only a quarter of the values are left.
    """
    if not tuned:
        y = jax.nn.relu(convolve(x, layer, padding, tuned=False))
        return lax.reduce_window(
            y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, stride, stride, 1), "VALID"
        )
    x = _pad(x, padding).transpose(3, 0, 1, 2)
    height, width = ((size - 4) // stride + 1 for size in x.shape[2:])

    def window(i: int, j: int) -> Array:
        limits = (*x.shape[:2], i + (height - 1) * stride + 1, j + (width - 1) * stride + 1)
        return lax.slice(x, (0, 0, i, j), limits, (1, 1, stride, stride))

    # Each pooled value depends on a patch of 4x4 pixels. The patches are gathered once, and the
    # filter is padded to 4x4 in four ways, so that it covers each corner of a patch in turn.
    patches = jnp.stack([window(i, j) for i in range(4) for j in range(4)])
    patches = patches.reshape(16 * len(x), -1).T
    kernels = (jnp.pad(layer.kernel, ((a, 1 - a), (b, 1 - b), (0, 0), (0, 0))) for a, b in _PHASES)
    best, *others = (patches @ kernel.reshape(patches.shape[1], -1) for kernel in kernels)
    for corner in others:
        best = jnp.where(corner > best, corner, best)  # The first wins a tie, as in XLA's pool.
    return jax.nn.relu(_biased(best.reshape(x.shape[1], height, width, -1), layer.bias))


def conv_transpose(x: Image, layer: Weights, stride: int) -> Output:
    """Applies a transposed convolution with SAME padding, as the reference for the tuned forms."""
    y = lax.conv_transpose(x, layer.kernel, (stride, stride), "SAME", dimension_numbers=_LAYOUT)
    return _biased(y, layer.bias)


def upsample_to_phases(x: Image, layer: Weights) -> Phases:
    """Computes the phases of `conv_transpose` at stride 2, without multiplying by inserted zeros.

    One matmul multiplies the input by all nine taps. Each phase is then a sum of shifted products,
    as `_TERMS` lists them.
    """
    side_by_side = layer.kernel.transpose(2, 0, 1, 3).reshape(x.shape[-1], -1)
    by_tap = dict(zip(_TAPS, jnp.split(_matmul(x, side_by_side), 9, axis=-1), strict=True))
    phases = []
    for a, b in _PHASES:
        terms = itertools.product(_TERMS[a], _TERMS[b])
        first, *rest = (_shift(by_tap[i, j], s, t) for (i, s), (j, t) in terms)
        phases.append(_biased(sum(rest, first), layer.bias))
    return Phases(*phases)


def convolve_phases(phases: Phases, layer: Weights) -> Output:
    """Computes `conv_transpose` at stride 1 directly from the phases of its input.

    Each 2x2 block of the input contributes to a 4x4 block of the output. Four matmuls, one for each
    phase, give those output blocks, which are then added up where they overlap. Only the output is
    interleaved, which saves time if it has far fewer channels than the input.
    """
    batch, height, width, inputs = phases.top_left.shape
    flipped = layer.kernel[::-1, ::-1].transpose(2, 0, 1, 3)
    first, *rest = (
        _matmul(x, jnp.pad(flipped, ((0, 0), (a, 1 - a), (b, 1 - b), (0, 0))).reshape(inputs, -1))
        for (a, b), x in zip(_PHASES, phases, strict=True)
    )
    # Each 4x4 block is cut into four quarters of 2x2, which are shifted into place and summed.
    blocks = sum(rest, first).reshape(batch, height, width, 2, 2, 2, -1)
    first, *rest = (
        jnp.pad(blocks[:, :, :, a, :, b], ((0, 0), (a, 1 - a), (b, 1 - b), (0, 0), (0, 0)))
        for a, b in _PHASES
    )
    y = sum(rest, first).swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)
    return _biased(y[:, 1:-1, 1:-1], layer.bias)
