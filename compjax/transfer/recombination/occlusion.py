"""The form of composition in which components hide each other, like layers of paint.

An occluded sample lacks some of each component, so splitting it means filling in what is hidden.
This module treats that as inference in a model of layered images, after Jojic and Frey 2001,
*Learning Flexible Sprites in Video Layers*. Each component's decoder gives a prior on where its
layer is opaque, and the sample's colours give the likelihood. Where a layer is visible, the sample
decides its opacity. Where it is hidden, the sample says nothing and the decoder decides.

`forms.py` defines the terms *layer*, *part* and *place*.
"""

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
# A split tries at most this many opacities per layer, and this many combinations of opacities.
_MAX_OPACITIES, _MAX_STATES = 5, 2**MAX_LAYERS

# All constants below were chosen on validation images.

# The standard deviation of a pixel around its predicted colour, as a share of the data's range.
_TRAINING_STD, _SPLIT_STD = 0.15, 0.05
# The weight of the negative log-likelihood, relative to the KL divergence of the codes.
_LIKELIHOOD_WEIGHT = 2.0
# The mixture weight of a layer's soft edge, whose colour lies halfway to the background's.
_EDGE_WEIGHT = 0.15
# A split penalizes the opacity a by _EDGE_COST a (1 - a) nats, so it prefers 0 and 1.
_EDGE_COST = 6.0
# Each sample is compared with this many others to estimate the layers' initial colours.
_COMPARED_SAMPLES = 4
# This offset makes the layers start out nearly transparent.
_INITIAL_LOGIT = -2.0
# These factors make the colours change slowly in training, and the order of the layers quickly.
_COLOUR_GAIN, _DEPTH_GAIN = 0.1, 20.0


class Occlusive(Form):
    """The form in which layers of one colour each are painted over a plain background.

    ```
    visible_k = opacity_k  prod_j (1 - opacity_j [j is in front of k])
    x = background + sum_k visible_k (colour_k - background)
    ```

    Each decoder outputs the logit of its layer's opacity at every place, followed by a small
    correction to the layer's colour. The background colour, each layer's base colour and the order
    of the layers are learned weights.

    Attributes:
        components: The number of components in a sample, which is at most 5.
        row_size: The width of the images, or 1 if samples are not images.
        cohesion: How strongly a split assigns a pixel to the same part as its neighbours.

    Examples:
        >>> from compjax import transfer
        >>> occluded_digits = transfer.Separator(transfer.Occlusive(2), classes=(10, 10))
    """

    has_layers: ClassVar[bool] = True
    is_squared_error: ClassVar[bool] = False

    def field_shape(self, component: int, places: int, channels: int) -> tuple[int, int]:
        return places + channels, 1

    def started(self, field: Array, level: Array) -> Array:
        """Returns the layer unchanged, because opacities do not depend on the data's mean value."""
        return field

    @nn.nowrap
    def measured_weights(self, x: Places, labels: Int[Array, "samples components"]) -> PyTree:
        """Estimates the background colour and each layer's base colour from labelled samples.

        The background is the mean colour of the place that varies least. Two samples with the same
        label for component `k` tend to agree where that component is painted. So the colour of
        layer `k` is the colour on which such samples agree more often than random samples do.

        Without this estimate, training would assign colours to layers by chance, and could not swap
        them afterwards.
        """
        background = x.mean(axis=0)[x.var(axis=0).sum(axis=1).argmin()]

        def shared_colours(x: Places) -> Array:
            """Sums the foreground colours on which nearby samples of the batch agree.

            The last entry is the total weight of that sum.
            """
            offsets = range(1, _COMPARED_SAMPLES + 1)
            agreement = sum(_gaussian(x, jnp.roll(x, n, axis=0)) for n in offsets)
            weights = agreement * (1 - _gaussian(x, background[None, None]))
            return jnp.append(jnp.tensordot(weights, x, 2), weights.sum())

        # Sorting by a label puts the samples of one class next to each other.
        excess = jnp.stack(
            [shared_colours(x[label.argsort()]) - shared_colours(x) for label in labels.T]
        )
        colours = excess[:, :-1] / jnp.maximum(excess[:, -1:], 1e-6)
        return {"ground": background, "colours": colours.clip(0, 1)}

    @nn.compact
    def _weights(self, x: Places) -> tuple[Array, Array, Array]:
        """Returns the background colour, the layers' base colours, and the layers' order.

        The order is a matrix whose entry `[j, k]` is the probability that layer `j` is in front of
        layer `k`.
        """
        background = self.param("ground", nn.initializers.zeros, x.shape[2:])
        colours = self.param("colours", nn.initializers.zeros, (self.components, x.shape[2]))
        depths = _DEPTH_GAIN * self.param("depths", nn.initializers.zeros, (self.components,))
        in_front = nn.sigmoid(depths[None] - depths[:, None]) * (1 - jnp.eye(self.components))
        return background[None, None], colours[:, None, None], in_front

    def _layers(self, fields: PerComponent, x: Places) -> tuple[PerComponent, PerComponent]:
        """Unpacks each layer into opacity logits and a colour.

        Their shapes are `(samples, places)` and `(samples, 1, channels)`.
        """
        _, base_colours, _ = self._weights(x)
        places = x.shape[1]
        logits = [layer[:, :places, 0] + _INITIAL_LOGIT for layer in fields]
        colours = [
            base_colours[k] + _COLOUR_GAIN * layer[:, places:].mT for k, layer in enumerate(fields)
        ]
        return logits, colours

    def error(self, fields: PerComponent, x: Places) -> Array:
        """Returns each sample's weighted negative log-likelihood, up to a constant.

        Each pixel is a mixture of Gaussians around the colours that may show there. A squared error
        would not do, because a white layer of uncertain opacity could then pass for a grey one.
        """
        background, _, in_front = self._weights(x)
        logits, colours = self._layers(fields, x)
        opacities = list(map(nn.sigmoid, logits))
        likelihood = math.prod(1 - opacity for opacity in opacities) * _gaussian(x, background)
        for visible, colour in zip(_visible(opacities, in_front), colours, strict=True):
            likelihood += visible * (
                _gaussian(x, colour) + _EDGE_WEIGHT * _gaussian(x, (colour + background) / 2)
            )
        return -_LIKELIHOOD_WEIGHT * jnp.log(likelihood + 1e-9).sum(axis=1)

    def split(self, fields: PerComponent, x: Places) -> PerComponent:
        """Infers each layer's opacity at each place, as a posterior mean over a grid of opacities.

        A part has the shape `(samples, places, channels + 1)`, and holds the layer's colour
        followed by its opacity.
        """
        background, _, in_front = self._weights(x)
        logits, colours = self._layers(fields, x)
        count = min(_MAX_OPACITIES, int(_MAX_STATES ** (1 / self.components) + 1e-6))
        # A state assigns one opacity to each layer.
        states = list(itertools.product(np.linspace(0, 1, count).tolist(), repeat=self.components))
        # These are the negative log-likelihoods of each pixel in each state, up to a constant.
        misfits = [
            _squared_distance(x, _paint(background, _visible(state, in_front), colours))
            / (2 * _SPLIT_STD**2)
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
                sum(map(jnp.multiply, weights, opacities)) / sum(weights)
                for opacities in zip(*states, strict=True)
            ]

        means = self.cohered(posterior_means, logits)
        return [
            jnp.dstack([jnp.broadcast_to(colour, x.shape), opacity])
            for colour, opacity in zip(colours, means, strict=True)
        ]

    def join(self, parts: PerComponent) -> Places:
        colours, opacities = [x[..., :-1] for x in parts], [x[..., -1:] for x in parts]
        background, _, in_front = self._weights(colours[0])
        return _paint(background, _visible(opacities, in_front), colours)

    def show(self, parts: PerComponent) -> PerComponent:
        """Paints each layer alone on the background."""
        return [
            self.join([part * is_shown for part, is_shown in zip(parts, mask, strict=True)])
            for mask in np.eye(self.components)
        ]


def _squared_distance(x: Places, colour: Array) -> Float[Array, "samples places"]:
    return jnp.square(x - colour).sum(axis=2)


def _gaussian(x: Places, colour: Array) -> Float[Array, "samples places"]:
    """Returns an unnormalized Gaussian density, which is 1 where a pixel has this colour."""
    return jnp.exp(-_squared_distance(x, colour) / (2 * _TRAINING_STD**2))


def _log_prior(opacity: float, logit: Array) -> Array:
    """Returns the unnormalized log prior of an opacity, given the decoder's logit."""
    return opacity * (logit - _EDGE_COST * (1 - opacity))


def _visible(opacities: Sequence[Any], in_front: Array) -> PerComponent:
    """Returns how much of each layer shows through the layers in front of it."""
    return [
        opacity * math.prod(1 - other * in_front[j, k] for j, other in enumerate(opacities))
        for k, opacity in enumerate(opacities)
    ]


def _paint(background: Array, visible: PerComponent, colours: PerComponent) -> Array:
    layers = zip(visible, colours, strict=True)
    return sum((share * (colour - background) for share, colour in layers), background)
