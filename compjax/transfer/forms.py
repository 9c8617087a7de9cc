"""Forms of composition: how a sample is made of one part for each component.

Samples here are scaled to about 0 to 1, and laid out as (samples, places, channels). A *field* is
what a decoder makes for one component. A form scores fields against a sample, uses them to split
that sample into parts, and joins parts that come from any samples.
"""

from collections.abc import Sequence
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Places = Float[Array, "samples places channels"]
PerComponent = Sequence[
    Array
]  # a field or a part for each component, with samples as its first axis

_HALVINGS, _WIDEST_SHIFT = 10, 16.0  # a bisection over logits, to within 1/32
_FIGURE_LOGIT = 4.0  # so that a pattern starts bright, on a dark ground
_PART_END = 0.1  # a part ends where the disagreement reaches this share of its largest


def _squared(error: Array) -> Array:
    return jnp.square(error).sum(axis=(1, 2))


def _total(arrays: PerComponent) -> Array:
    return sum(arrays[1:], arrays[0])


class Form(nn.Module):
    components: int
    has_codes: ClassVar[bool] = True

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return places, channels

    def reads(self, component: int) -> range:
        """The components whose labels that one's decoder is given."""
        return range(component, component + 1)

    def error(self, fields: PerComponent, x: Places) -> Float[Array, " samples"]:
        """The squared error that the fields leave."""
        raise NotImplementedError

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        raise NotImplementedError

    def join(self, parts: PerComponent) -> Places:
        raise NotImplementedError


class Additive(Form):
    """A sample is a sum of parts, each between zero and a learned height.

    Attributes:
        components: The number of parts.

    Examples:
        >>> from compjax import transfer
        >>> overlapped_digits = transfer.Separator(transfer.Additive(2), classes=(10, 10))
    """

    def setup(self) -> None:
        self.log_heights = self.param("log_heights", nn.initializers.zeros, (self.components,))

    def _parts(self, fields: PerComponent, shift: Array | float = 0) -> PerComponent:
        heights = jnp.exp(self.log_heights) / self.components
        return [heights[k] * nn.sigmoid(field + shift) for k, field in enumerate(fields)]

    def error(self, fields: PerComponent, x: Places) -> Array:
        return _squared(_total(self._parts(fields)) - x)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Shifts each value's logits alike until the parts add up to the sample.

        What the decoders missed then goes to the part that was least sure.
        """

        def halve(halving: Array, shift: Array) -> Array:
            lacking = x - _total(self._parts(fields, shift))
            return shift + jnp.sign(lacking) * _WIDEST_SHIFT * 0.5**halving

        parts = self._parts(fields, lax.fori_loop(1, _HALVINGS + 1, halve, jnp.zeros_like(x)))
        return [part + (x - _total(parts)) / self.components for part in parts]

    def join(self, parts: PerComponent) -> Places:
        return _total(parts)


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


class Concatenative(Form):
    """Parts follow each other, and a part's length follows from the labels up to its own.

    Field `k` is the whole sample as those labels predict it. Part `k` ends at the first place
    where the later labels would predict it otherwise. One more channel learns by how much.

    Attributes:
        components: The number of parts.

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
        """One more channel marks the places that a part fills."""
        disagreement = nn.softplus(jnp.stack(fields)[:-1, ..., -1])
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
        return jnp.where(joined[..., -1:] > 0, joined, padding)[..., :-1]


FORMS = {"additive": Additive, "multiplicative": Multiplicative, "concatenative": Concatenative}
