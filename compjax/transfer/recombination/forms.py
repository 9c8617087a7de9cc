"""Forms of composition: the ways in which components can make up a sample.

A sample of two overlapped digits is the sum of two images, and the sample `marchmay` is two words
in a row. A *form* states such a rule, and the separator (see `separator.py`) learns the rest from
data. The separator is an autoencoder with one decoder per component, and each decoder is given its
component's class label. This module has three forms, and `occlusion.py` has a fourth.

Two kinds of array describe one component of a sample:

- A *layer* is the output of that component's decoder, and most of its entries are logits. It is a
  rough guess at the component. The methods of a form take the layers in the argument `fields`.
- A *part* is that component's share of the real sample. It keeps the detail that the decoder
  misses.

A form's `error` trains the decoders, its `split` uses their layers to divide a real sample into
parts, and its `join` builds a sample from parts, which may come from different samples.

Samples here have values between about 0 and 1, and the shape `(samples, places, channels)`. A
*place* is a pixel of an image, counted row by row, or a position in a sequence.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from compjax.transfer.recombination.neighbours import smoothed

Places = Float[Array, "samples places channels"]
PerComponent = Sequence[Array]
"""One layer or one part for each component. The first axis of each array runs over samples."""

# The additive split searches for a shift of the logits between -16 and 16, to within 1/64.
_BISECTION_STEPS, _MAX_SHIFT = 10, 16.0
# This offset makes a multiplicative pattern start out brighter than its background.
_FOREGROUND_LOGIT = 4.0
# These two constants of `Form.cohered` were chosen on validation images.
_SHARPENING, _NEUTRAL_SHARE = 1.5, 0.4
# `Concatenative` cuts where the disagreement of two decoders first reaches this share of its peak.
_CUT_THRESHOLD = 0.1


def _sum_of_squares(error: Array) -> Array:
    return jnp.square(error).sum(axis=(1, 2))


def _total(arrays: PerComponent) -> Array:
    return sum(arrays[1:], arrays[0])


class Form(nn.Module):
    """The base class of the forms of composition.

    Attributes:
        components: The number of components in a sample.
        row_size: The number of places in one row of an image, or 1 if samples are not images.
        cohesion: How strongly a split assigns a pixel to the same part as its neighbours.
        has_codes: Whether each decoder is given a latent code as well as labels.
        has_layers: Whether the parts lie on top of one another, each as large as the sample, so
            that the separator can shift each part of an image by a pixel before joining.
        is_squared_error: Whether `error` is a squared error, and not a negative log-likelihood.
    """

    components: int
    row_size: int = 1
    cohesion: float = 0.0
    has_codes: ClassVar[bool] = True
    has_layers: ClassVar[bool] = False
    is_squared_error: ClassVar[bool] = True

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        """Returns the shape of this component's layer for one sample."""
        return places, channels

    def reads(self, component: int) -> range:
        """Returns the components whose labels this component's decoder is given."""
        return range(component, component + 1)

    @nn.nowrap
    def measured_weights(self, x: Places, labels: Int[Array, "samples components"]) -> PyTree:
        """Returns the initial values of any weights that the form estimates from the data."""
        return {}

    def started(self, field: Array, level: Array) -> Array:
        """Offsets a layer's logits, so an untrained decoder predicts `level`, the data's mean."""
        return field + jax.scipy.special.logit(level)

    def error(self, fields: PerComponent, x: Places) -> Float[Array, " samples"]:
        """Returns how badly the layers reconstruct each sample. The separator minimizes this."""
        raise NotImplementedError

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Divides each sample into one part per component, guided by the layers."""
        raise NotImplementedError

    def cohered(
        self, shares: Callable[[PerComponent], PerComponent], logits: PerComponent
    ) -> PerComponent:
        """Returns `shares(logits)`, adjusted so that neighbouring pixels tend to go to one part.

        `shares` maps the layers' logits to how present each part is at each place, from 0 to 1. For
        images with a `cohesion` above 0, it is called a second time, on these logits:

        ```
        1.5 logit + cohesion (the part's mean share in the surrounding 3 x 3 pixels - 0.4)
        ```

        This removes stray specks of one part from the strokes of another.
        """
        first = shares(logits)
        if not self.cohesion or self.row_size == 1:
            return first
        # The barriers stop XLA from recomputing each pixel's shares for each of its neighbours.
        nearby = (smoothed(x, self.row_size) for x in lax.optimization_barrier(list(first)))
        adjusted = [
            _SHARPENING * logit + self.cohesion * (nearby_share - _NEUTRAL_SHARE)
            for logit, nearby_share in zip(logits, nearby, strict=True)
        ]
        return shares(lax.optimization_barrier(adjusted))

    def join(self, parts: PerComponent) -> Places:
        """Builds samples from one part per component."""
        raise NotImplementedError

    def show(self, parts: PerComponent) -> PerComponent:
        """Renders each part alone, in the shape of a sample."""
        raise NotImplementedError


class Additive(Form):
    """The form in which a sample is a sum of parts, as with two overlapped digits.

    ```
    x = sum_k height_k sigmoid(layer_k)
    ```

    Each part lies between zero and its height, which is one learned number per component.

    Attributes:
        components: The number of components in a sample.
        row_size: The width of the images, or 1 if samples are not images.
        cohesion: How strongly a split assigns a pixel to the same part as its neighbours.

    Examples:
        >>> from compjax import transfer
        >>> overlapped_digits = transfer.Separator(transfer.Additive(2), classes=(10, 10))
    """

    has_layers: ClassVar[bool] = True

    def setup(self) -> None:
        self.log_heights = self.param("log_heights", nn.initializers.zeros, (self.components,))

    def _parts(self, shares: Iterable[Array]) -> PerComponent:
        heights = jnp.exp(self.log_heights) / self.components
        return [heights[k] * share for k, share in enumerate(shares)]

    def error(self, fields: PerComponent, x: Places) -> Array:
        return _sum_of_squares(_total(self._parts(map(nn.sigmoid, fields))) - x)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Divides each sample into parts that add up to it exactly.

        For each value of the sample, bisection finds one shift of all layers' logits at which the
        parts add up to that value. A shift hardly changes a saturated sigmoid, so whatever the
        decoders missed goes to the part whose decoder was least certain. Any remainder is divided
        equally among the parts.
        """

        def shares(logits: PerComponent) -> PerComponent:
            def shifted(shift: Array) -> PerComponent:
                return [nn.sigmoid(logit + shift) for logit in logits]

            def bisect(step: Array, shift: Array) -> Array:
                shortfall = x - _total(self._parts(shifted(shift)))
                return shift + jnp.sign(shortfall) * _MAX_SHIFT * 0.5**step

            return shifted(lax.fori_loop(1, _BISECTION_STEPS + 1, bisect, jnp.zeros_like(x)))

        parts = self._parts(self.cohered(shares, fields))
        remainder = x - _total(parts)
        return [part + remainder / self.components for part in parts]

    def join(self, parts: PerComponent) -> Places:
        return _total(parts)

    def show(self, parts: PerComponent) -> PerComponent:
        """Scales the parts to average to the sample, like those of `networks.ConvDecoder`."""
        return [self.components * part for part in parts]


class Multiplicative(Form):
    """The form in which a pattern blends two colours, as with a coloured digit.

    The first component is the pattern, with one value per place. The other components together
    choose the background and foreground colours: each of their layers holds logits for both.

    ```
    x = background + pattern (foreground - background)
    pattern = sigmoid(layer_1)
    background, foreground = sigmoid(layer_2 + ... + layer_K)
    ```

    Attributes:
        components: The number of components in a sample.

    Examples:
        >>> from compjax import transfer
        >>> colored_digits = transfer.Separator(transfer.Multiplicative(2), classes=(10, 3))
    """

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return (2, channels) if component else (places, 1)

    def _colours(self, fields: PerComponent) -> tuple[Array, Array]:
        """Returns the background colour, and the foreground colour minus the background colour."""
        logits = sum(fields, jnp.zeros((1, 2, 1)))
        background = nn.sigmoid(logits[:, :1])
        foreground = nn.sigmoid(logits[:, 1:] + _FOREGROUND_LOGIT)
        return background, foreground - background

    def error(self, fields: PerComponent, x: Places) -> Array:
        return _sum_of_squares(self.join([nn.sigmoid(fields[0]), *fields[1:]]) - x)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Solves for the pattern by least squares, given the colours, so it keeps every detail.

        The parts of the other components are their layers, unchanged.
        """
        background, contrast = self._colours(fields[1:])
        projection = ((x - background) * contrast).sum(axis=2, keepdims=True)
        pattern = projection / (jnp.square(contrast).sum(axis=2, keepdims=True) + 1e-6)
        return [pattern, *fields[1:]]

    def join(self, parts: PerComponent) -> Places:
        background, contrast = self._colours(parts[1:])
        return background + parts[0] * contrast

    def show(self, parts: PerComponent) -> PerComponent:
        """Renders the pattern in grey, and each other part as a patch of its foreground colour."""
        shape = (*parts[0].shape[:2], parts[-1].shape[2])
        foregrounds = (_total(self._colours([part])) for part in parts[1:])
        return [jnp.broadcast_to(x, shape) for x in (parts[0], *foregrounds)]


class Concatenative(Form):
    """The form in which parts follow one another, as two words do in `marchmay`.

    The decoder of component `k` predicts the whole sample from the first `k` labels. Given only the
    label `march`, the first decoder can predict five letters, and must guess the rest. The last
    decoder has all labels, and can predict everything. So part `k` ends at the first place where
    decoder `k` disagrees with the last decoder.

    Each layer has one extra channel, which is trained to predict that disagreement, as a squared
    distance. The cuts are read from this channel. The form therefore assumes that the length of
    part `k` follows from the first `k` labels.

    Attributes:
        components: The number of components in a sample.
        row_size: The number of places in a row, such as the width of an image. Cuts fall only
            between rows.

    Examples:
        >>> from compjax import transfer
        >>> compound_words = transfer.Separator(transfer.Concatenative(2), classes=(10, 10))
    """

    has_codes: ClassVar[bool] = False

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return places, channels + 1

    def reads(self, component: int) -> range:
        return range(component + 1)

    def error(self, fields: PerComponent, x: Places) -> Array:
        """Sums the squared errors of each layer's predicted sample and disagreement."""
        stacked = jnp.stack(fields)
        predicted, disagreement = nn.sigmoid(stacked[..., :-1]), nn.softplus(stacked[..., -1])
        target = lax.stop_gradient(jnp.square(predicted - predicted[-1:]).sum(axis=3))
        errors = jnp.square(predicted - x[None]).sum(axis=3) + jnp.square(disagreement - target)
        return errors.sum(axis=(0, 2))

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Cuts each sample into parts of the shape `(samples, rows, values + 1)`.

        Each part is moved to the first row and padded with zeros. A row holds `row_size * channels`
        values and a flag, which is 1 in the rows that the part fills. The last part runs to the end
        of the sample, so it includes any padding, such as the blanks after `marchmay`.
        """
        x = x.reshape(len(x), -1, self.row_size * x.shape[2])
        count, rows, _ = x.shape
        by_place = nn.softplus(jnp.stack(fields)[:-1, ..., -1])
        by_row = by_place.reshape(len(fields) - 1, count, rows, self.row_size).sum(axis=3)
        disagrees = by_row >= _CUT_THRESHOLD * by_row.max(axis=2, keepdims=True)
        cuts = lax.cummax(disagrees.argmax(axis=2))  # No part ends before the part ahead of it.
        # Part k of a sample runs from row bounds[k] up to row bounds[k + 1].
        bounds = jnp.pad(cuts, ((1, 1), (0, 0)), constant_values=((0, rows), (0, 0)))
        source_rows = bounds[:-1, :, None] + jnp.arange(rows)[None, None]
        flagged = jnp.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        parts = flagged[jnp.arange(count)[None, :, None], source_rows]
        return list(jnp.where((source_rows < bounds[1:, :, None])[..., None], parts, 0))

    def join(self, parts: PerComponent) -> Places:
        """Concatenates the parts, and truncates or pads the result to the length of a sample.

        The padding is the median, over the batch, of the last row of the last part.
        """
        count, size, _ = parts[0].shape
        samples, rows = jnp.arange(count)[:, None], jnp.arange(size)[None]
        joined, start = jnp.zeros_like(parts[0]), jnp.zeros_like(samples)
        for part in parts:
            joined = joined.at[samples, start + rows].add(part, mode="drop")
            length = part[..., -1].sum(axis=1, keepdims=True).astype(int)
            start += length
        padding = jnp.median(parts[-1][samples, length - 1], axis=0, keepdims=True)
        return self._as_places(jnp.where(joined[..., -1:] > 0, joined, padding))

    def show(self, parts: PerComponent) -> PerComponent:
        """Renders each part at the start of a sample, followed by zeros."""
        return list(map(self._as_places, parts))

    def _as_places(self, flagged: Array) -> Places:
        """Drops the flags, and reshapes rows into places."""
        return flagged[..., :-1].reshape(len(flagged), flagged.shape[1] * self.row_size, -1)
