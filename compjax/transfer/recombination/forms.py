"""Forms of composition: how a sample is made of one part for each component.

Samples here are scaled to about 0 to 1, and laid out as (samples, places, channels). A *field* is
what a decoder makes for one component. A form scores fields against a sample, uses them to split
that sample into parts, and joins parts that come from any samples.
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
PerComponent = Sequence[
    Array
]  # a field or a part for each component, with samples as its first axis

_HALVINGS, _WIDEST_SHIFT = 10, 16.0  # a bisection over logits, to within 1/32
_FIGURE_LOGIT = 4.0  # so that a pattern starts bright, on a dark ground
_BOLDNESS, _NEUTRAL_SHARE = 1.5, 0.4  # of a second split; chosen on validation images
_PART_END = 0.1  # a part ends where the disagreement reaches this share of its largest


def _squared(error: Array) -> Array:
    return jnp.square(error).sum(axis=(1, 2))


def _total(arrays: PerComponent) -> Array:
    return sum(arrays[1:], arrays[0])


class Form(nn.Module):
    components: int
    row_size: int = 1
    cohesion: float = 0.0
    has_codes: ClassVar[bool] = True
    has_layers: ClassVar[bool] = False  # whether every part has all places of the sample
    is_squared_error: ClassVar[bool] = True  # or else a negative log likelihood

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return places, channels

    def reads(self, component: int) -> range:
        """The components whose labels that one's decoder is given."""
        return range(component, component + 1)

    @nn.nowrap
    def measured_weights(self, x: Places, labels: Int[Array, "samples components"]) -> PyTree:
        """Those of the form's own weights that start from the data."""
        return {}

    def started(self, field: Array, level: Array) -> Array:
        """A decoder's output, shifted so that training starts at the data's mean `level`."""
        return field + jax.scipy.special.logit(level)

    def error(self, fields: PerComponent, x: Places) -> Float[Array, " samples"]:
        """What the fields leave unexplained."""
        raise NotImplementedError

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        raise NotImplementedError

    def cohered(
        self, shares: Callable[[PerComponent], PerComponent], logits: PerComponent
    ) -> PerComponent:
        """Each part's `shares` of 0 to 1. In an image they are found twice, if there is cohesion.

        The second time, logits are bolder, and lean to the part that has the neighbouring places.
        That takes the specks of one part out of the strokes of another.
        """
        first = shares(logits)
        if not self.cohesion or self.row_size == 1:
            return first
        # Or else each place would compute the shares of all its neighbours again.
        nearby = (smoothed(x, self.row_size) for x in lax.optimization_barrier(list(first)))
        pairs = zip(logits, nearby, strict=True)
        leaning = [_BOLDNESS * own + self.cohesion * (near - _NEUTRAL_SHARE) for own, near in pairs]
        return shares(lax.optimization_barrier(leaning))

    def join(self, parts: PerComponent) -> Places:
        raise NotImplementedError

    def show(self, parts: PerComponent) -> PerComponent:
        """Each part in the shape of a sample."""
        raise NotImplementedError


class Additive(Form):
    """A sample is a sum of parts, each between zero and a learned height.

    Attributes:
        components: The number of parts.
        row_size: An image's width.
        cohesion: How much a place of an image follows its neighbours in a split.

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
        return _squared(_total(self._parts(map(nn.sigmoid, fields))) - x)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Shifts each value's logits alike until the parts add up to the sample.

        What the decoders missed then goes to the part that was least sure.
        """

        def shares(logits: PerComponent) -> PerComponent:
            def shifted(shift: Array) -> PerComponent:
                return [nn.sigmoid(each + shift) for each in logits]

            def halve(halving: Array, shift: Array) -> Array:
                lacking = x - _total(self._parts(shifted(shift)))
                return shift + jnp.sign(lacking) * _WIDEST_SHIFT * 0.5**halving

            return shifted(lax.fori_loop(1, _HALVINGS + 1, halve, jnp.zeros_like(x)))

        parts = self._parts(self.cohered(shares, fields))
        return [part + (x - _total(parts)) / self.components for part in parts]

    def join(self, parts: PerComponent) -> Places:
        return _total(parts)

    def show(self, parts: PerComponent) -> PerComponent:
        """The sample is their mean, as it is of an additive decoder's."""
        return [self.components * part for part in parts]


class Multiplicative(Form):
    """The first component is a pattern, which blends two colours. The others choose those.

    Attributes:
        components: The number of parts.

    Examples:
        >>> from compjax import transfer
        >>> colored_digits = transfer.Separator(transfer.Multiplicative(2), classes=(10, 3))
    """

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return (2, channels) if component else (places, 1)

    def _colors(self, fields: PerComponent) -> tuple[Array, Array]:
        """The colour where the pattern is 0, and what a pattern of 1 adds."""
        logits = sum(fields, jnp.zeros((1, 2, 1)))
        ground, figure = nn.sigmoid(logits[:, :1]), nn.sigmoid(logits[:, 1:] + _FIGURE_LOGIT)
        return ground, figure - ground

    def error(self, fields: PerComponent, x: Places) -> Array:
        return _squared(self.join([nn.sigmoid(fields[0]), *fields[1:]]) - x)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """The pattern is solved for, given the colours, so it keeps every detail."""
        ground, step = self._colors(fields[1:])
        along = ((x - ground) * step).sum(axis=2, keepdims=True)
        return [along / (jnp.square(step).sum(axis=2, keepdims=True) + 1e-6), *fields[1:]]

    def join(self, parts: PerComponent) -> Places:
        ground, step = self._colors(parts[1:])
        return ground + parts[0] * step

    def show(self, parts: PerComponent) -> PerComponent:
        """The pattern in grey, and then each other part's figure colour."""
        shape = (*parts[0].shape[:2], parts[-1].shape[2])
        figures = (_total(self._colors([part])) for part in parts[1:])
        return [jnp.broadcast_to(x, shape) for x in (parts[0], *figures)]


class Concatenative(Form):
    """Parts follow each other, and a part's length follows from the labels up to its own.

    Field `k` is the whole sample as those labels predict it. Part `k` ends at the first place
    where the later labels would predict it otherwise. One more channel learns by how much.

    Attributes:
        components: The number of parts.
        row_size: The places in a row, which no cut divides: the width of samples that have one.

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
        stacked = jnp.stack(fields)
        predicted, disagreement = nn.sigmoid(stacked[..., :-1]), nn.softplus(stacked[..., -1])
        gap = lax.stop_gradient(jnp.square(predicted - predicted[-1:]).sum(axis=3))
        errors = jnp.square(predicted - x[None]).sum(axis=3) + jnp.square(disagreement - gap)
        return errors.sum(axis=(0, 2))

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """A part is `(samples, rows, values)`. One more value marks the rows that it fills."""
        x = x.reshape(len(x), -1, self.row_size * x.shape[2])
        disagreement = nn.softplus(jnp.stack(fields)[:-1, ..., -1])
        disagreement = disagreement.reshape(len(fields) - 1, *x.shape[:2], self.row_size).sum(
            axis=3
        )
        cuts = lax.cummax(
            (disagreement >= _PART_END * disagreement.max(axis=2, keepdims=True)).argmax(axis=2)
        )
        cuts = jnp.pad(cuts, ((1, 1), (0, 0)), constant_values=((0, x.shape[1]), (0, 0)))
        places = cuts[:-1, :, None] + jnp.arange(x.shape[1])[None, None]
        marked = jnp.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        parts = marked[jnp.arange(len(x))[None, :, None], places]
        return list(jnp.where((places < cuts[1:, :, None])[..., None], parts, 0))

    def join(self, parts: PerComponent) -> Places:
        """What runs over is cut off. What is left is padded with what last parts mostly end in."""
        count, size, _ = parts[0].shape
        rows, places = jnp.arange(count)[:, None], jnp.arange(size)[None]
        joined, start = jnp.zeros_like(parts[0]), jnp.zeros_like(rows)
        for part in parts:
            joined = joined.at[rows, start + places].add(part, mode="drop")
            length = part[..., -1].sum(axis=1, keepdims=True).astype(int)
            start += length
        padding = jnp.median(parts[-1][rows, length - 1], axis=0, keepdims=True)
        return self._as_places(jnp.where(joined[..., -1:] > 0, joined, padding))

    def show(self, parts: PerComponent) -> PerComponent:
        """Each from the first place on, and then zeros."""
        return list(map(self._as_places, parts))

    def _as_places(self, marked: Array) -> Places:
        return marked[..., :-1].reshape(len(marked), marked.shape[1] * self.row_size, -1)
