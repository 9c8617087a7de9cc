"""The form of composition in which parts hide each other."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from compjax.transfer.recombination.forms import Form, PerComponent, Places

MAX_LAYERS = 5
# A split weighs at most so many opacities for each layer, and so many combinations of them.
_LEVELS, _STATES = 5, 2**MAX_LAYERS

# Chosen on validation images. Spreads are shares of the data's range.
_SPREAD, _SPLIT_SPREAD = 0.15, 0.05  # of a place about its colour, in training and in a split
_LIKELIHOOD_WEIGHT = 2.0  # against the codes' KL divergence
_EDGE_SHARE = 0.15  # of a layer's places, which lie halfway to the ground's colour
_EDGE_COST = 6.0  # half opacity costs a quarter of this, in nats
_NEIGHBOURS = 4  # with which each sample is compared, for the layers' first colours
_START_LOGIT = -2.0  # so that layers start nearly transparent
_COLOUR_GAIN, _DEPTH_GAIN = 0.1, 20.0  # so that colours settle slowly, and the order soon


class Occlusive(Form):
    """Parts are layers, each of one colour, painted on a plain ground in a learned order.

    ```
    visible_k = opacity_k  prod_j (1 - opacity_j [j is in front of k])
    x = ground + sum_k visible_k (colour_k - ground)
    ```

    A field holds a layer's chance to cover each place, and its colour. A place is scored as a
    mixture of the layers that may show there: under a squared error, a doubtful white layer would
    pass for a grey one.

    Attributes:
        components: The number of parts, at most 5.
        row_size: An image's width.
        cohesion: How much a place of an image follows its neighbours in a split.

    Examples:
        >>> from compjax import transfer
        >>> occluded_digits = transfer.Separator(transfer.Occlusive(2), classes=(10, 10))
    """

    has_layers: ClassVar[bool] = True
    is_squared_error: ClassVar[bool] = False

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return places + channels, 1

    def started(self, field: Array, level: Array) -> Array:
        return field

    @nn.nowrap
    def measured_weights(self, x: Places, labels: Int[Array, "samples components"]) -> PyTree:
        """The ground is the place that varies least.

        A layer has the colour that samples of one class have in common more than others do.
        Training alone would hand out the colours by chance, and could not swap them back.
        """
        ground = x.mean(axis=0)[x.var(axis=0).sum(axis=1).argmin()]

        def shared(x: Places) -> Array:
            """The sum of the colours that neighbouring samples have in common, and their amount."""
            alike = sum(_density(x, jnp.roll(x, n, axis=0)) for n in range(1, _NEIGHBOURS + 1))
            amounts = alike * (1 - _density(x, ground[None, None]))
            return jnp.append(jnp.tensordot(amounts, x, 2), amounts.sum())

        excess = jnp.stack([shared(x[label.argsort()]) - shared(x) for label in labels.T])
        colours = excess[:, :-1] / jnp.maximum(excess[:, -1:], 1e-6)
        return {"ground": ground, "colours": colours.clip(0, 1)}

    @nn.compact
    def _weights(self, x: Places) -> tuple[Array, Array, Array]:
        """The ground's colour, each layer's usual one, and which layer is in front of which."""
        ground = self.param("ground", nn.initializers.zeros, x.shape[2:])
        colours = self.param("colours", nn.initializers.zeros, (self.components, x.shape[2]))
        depths = _DEPTH_GAIN * self.param("depths", nn.initializers.zeros, (self.components,))
        in_front = nn.sigmoid(depths[None] - depths[:, None]) * (1 - jnp.eye(self.components))
        return ground[None, None], colours[:, None, None], in_front

    def _layers(self, fields: PerComponent, x: Places) -> tuple[PerComponent, PerComponent]:
        """The logits `(samples, places)`, and the colours `(samples, 1, channels)`."""
        (_, usual, _), places = self._weights(x), x.shape[1]
        logits = [field[:, :places, 0] + _START_LOGIT for field in fields]
        return logits, [usual[k] + _COLOUR_GAIN * x[:, places:].mT for k, x in enumerate(fields)]

    def error(self, fields: PerComponent, x: Places) -> Array:
        (ground, _, in_front), (logits, colours) = self._weights(x), self._layers(fields, x)
        covers = list(map(nn.sigmoid, logits))
        likelihood = math.prod(1 - cover for cover in covers) * _density(x, ground)
        for visible, colour in zip(_visible(covers, in_front), colours, strict=True):
            likelihood += visible * (
                _density(x, colour) + _EDGE_SHARE * _density(x, (colour + ground) / 2)
            )
        return -_LIKELIHOOD_WEIGHT * jnp.log(likelihood + 1e-9).sum(axis=1)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """A part's channels are its colour, and then its posterior mean opacity.

        So the sample decides what is visible, and a layer's decoder what is hidden of it.
        """
        (ground, _, in_front), (logits, colours) = self._weights(x), self._layers(fields, x)
        levels = np.linspace(0, 1, min(_LEVELS, int(_STATES ** (1 / self.components) + 1e-6)))
        states = list(itertools.product(levels.tolist(), repeat=self.components))

        misfits = [
            _distance(x, _paint(ground, _visible(state, in_front), colours))
            / (2 * _SPLIT_SPREAD**2)
            for state in states
        ]

        def posterior_means(logits: PerComponent) -> list[Any]:
            scores = [
                sum(map(_log_prior, state, logits)) - misfit
                for state, misfit in zip(states, misfits, strict=True)
            ]
            highest = functools.reduce(jnp.maximum, scores)
            weights = [jnp.exp(score - highest) for score in scores]
            return [
                sum(map(jnp.multiply, weights, own)) / sum(weights)
                for own in zip(*states, strict=True)
            ]

        means = self.cohered(posterior_means, logits)
        return [
            jnp.dstack([jnp.broadcast_to(colour, x.shape), opacity])
            for colour, opacity in zip(colours, means, strict=True)
        ]

    def join(self, parts: PerComponent) -> Places:
        colours, opacities = [x[..., :-1] for x in parts], [x[..., -1:] for x in parts]
        ground, _, in_front = self._weights(colours[0])
        return _paint(ground, _visible(opacities, in_front), colours)

    def show(self, parts: PerComponent) -> PerComponent:
        """Each layer alone on the ground."""
        alone = np.eye(self.components)
        return [self.join([x * on for x, on in zip(parts, row, strict=True)]) for row in alone]


def _distance(x: Places, colour: Array) -> Float[Array, "samples places"]:
    return jnp.square(x - colour).sum(axis=2)


def _density(x: Places, colour: Array) -> Float[Array, "samples places"]:
    return jnp.exp(-_distance(x, colour) / (2 * _SPREAD**2))


def _log_prior(opacity: float, logit: Array) -> Array:
    return opacity * (logit - _EDGE_COST * (1 - opacity))


def _visible(opacities: Sequence[Any], in_front: Array) -> PerComponent:
    return [
        own * math.prod(1 - other * in_front[j, k] for j, other in enumerate(opacities))
        for k, own in enumerate(opacities)
    ]


def _paint(ground: Array, visible: PerComponent, colours: PerComponent) -> Array:
    layers = zip(visible, colours, strict=True)
    return sum((share * (colour - ground) for share, colour in layers), ground)
