"""The separator, which splits labelled samples into their components and joins them anew.

The training set has the labels of each sample's components, but never shows a component alone. The
*separator* learns the components from those labels. It is an autoencoder with one decoder per
component, and each decoder sees only its component's label and a small latent code. Information in
a code costs KL divergence, while the label is free. The cheapest way to reconstruct a sample is
therefore for each decoder to draw the component whose label it has.

A decoder's output, called a *layer*, is only a rough guess at the component. So the layers are not
used as training data. They guide the split of the real sample into *parts*, which keep its detail.
Parts of different samples are then joined, and each part brings its label along: `junejune` and
`marchjuly` give `junejuly`, with the labels "june, july".

A *form* of composition (see `forms.py`) defines how to reconstruct, split and join samples.
"""

import math

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from compjax.keys import stream
from compjax.transfer.recombination.forms import Form, PerComponent, Places
from compjax.transfer.recombination.neighbours import jittered
from compjax.transfer.sampling import Batch

Labels = Int[Array, "samples components"]

# Both constants were chosen on validation images. The first makes the codes start out with little
# noise. The second scales up the one-hot labels, so that a decoder learns to use its label first.
_LOG_VARIANCE_SHIFT, _LABEL_GAIN = 2.0, 3.0


class Separator(nn.Module):
    """A conditional variational autoencoder (Sohn, Lee and Yan 2015) with a decoder per component.

    ```
    c_1 ... c_K ~ q(c | x, y)             one code for each component
    layer_k = decoder_k(c_k, y_k)
    loss = |x - form(layers)|^2 / variance + code_penalty KL(q || N(0, I))
    ```

    Two forms depart from this. `Occlusive` replaces the squared error with a negative
    log-likelihood. `Concatenative` has no codes, and gives each decoder the earlier labels too.

    Use the module through `init_separator`, `recombine` and `separate`.

    Attributes:
        form: The form of composition, such as `Additive` or `Occlusive`.
        classes: The number of classes of each component.
        width: The number of hidden units in the encoder and in each decoder.
        code_size: The size of each code, which describes what a label leaves open, such as the
            handwriting of a digit.
        jitter: Whether to shift each part of an image by up to a pixel before joining. A part keeps
            faint traces of its original partner, and shifting stops those traces from lining up
            with anything.

    Examples:
        >>> from compjax import transfer
        >>> separator = transfer.Separator(transfer.Additive(2), classes=(10, 10))
    """

    form: Form
    classes: tuple[int, ...]
    width: int = 256
    code_size: int = 16
    jitter: bool = False

    def _network(self, x: Float[Array, "samples inputs"], size: int, name: str) -> Array:
        for depth in (1, 2):
            x = nn.relu(nn.Dense(self.width, name=f"{name}_dense{depth}")(x))
        return nn.Dense(size, name=f"{name}_dense3")(x)

    @nn.compact
    def __call__(
        self, key: PRNGKeyArray | None, x: Places, labels: Labels
    ) -> tuple[PerComponent, Float[Array, " samples"]]:
        """Returns the layers and the codes' KL divergence. Without a key, codes have no noise."""
        count = len(x)
        components = len(self.classes)
        one_hots = [jax.nn.one_hot(*pair) for pair in zip(labels.T, self.classes, strict=True)]
        codes, kl = jnp.zeros((count, components, 0)), jnp.zeros(count)
        if self.code_size and self.form.has_codes:
            inputs = jnp.concatenate([x.reshape(count, -1), *one_hots], axis=1)
            moments = self._network(inputs, 2 * components * self.code_size, "encoder")
            mean, log_variance = jnp.split(moments.reshape(count, components, -1), 2, axis=2)
            log_variance -= _LOG_VARIANCE_SHIFT
            noise = 0 if key is None else jax.random.normal(key, mean.shape)
            codes = mean + jnp.exp(log_variance / 2) * noise
            kl = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(axis=(1, 2)) / 2
        layers = []
        for k in range(components):
            conditions = [_LABEL_GAIN * one_hots[j] for j in self.form.reads(k)]
            inputs = jnp.hstack([codes[:, k], *conditions])
            shape = self.form.field_shape(k, *x.shape[1:])
            layer = self._network(inputs, math.prod(shape), f"decoder{k}")
            layers.append(layer.reshape(-1, *shape))
        return layers, kl

    def remix(
        self, key: PRNGKeyArray, x: Places, labels: Labels, level: Float[Array, ""], kept: int
    ) -> tuple[Float[Array, " samples"], Float[Array, " samples"], Places]:
        """Returns each sample's error and KL divergence, and the recombined samples.

        `level` is the mean value of the data. The first `kept` samples keep their own parts.
        """
        layers, kl = self(key, x, labels)
        layers = [self.form.started(layer, level) for layer in layers]
        parts = _stagger(self.form.split(lax.stop_gradient(layers), x), kept)
        if self.jitter and self.form.has_layers and self.form.row_size > 1:
            parts = [
                jittered(stream(key, "jitter", k), part, self.form.row_size, kept)
                for k, part in enumerate(lax.optimization_barrier(parts))
            ]
        return self.form.error(layers, x), kl, self.form.join(parts)

    def show(self, x: Places, labels: Labels, level: Float[Array, ""]) -> PerComponent:
        """Returns the samples as rebuilt from their parts, followed by each part alone."""
        layers = [self.form.started(layer, level) for layer in self(None, x, labels)[0]]
        parts = self.form.split(layers, x)
        return [self.form.join(parts), *self.form.show(parts)]


def init_separator(key: PRNGKeyArray, separator: Separator, batch: Batch) -> PyTree:
    """Initializes a separator's weights, and measures the scale of the data.

    Args:
        key: The random key for the weights.
        separator: The separator to initialize.
        batch: A few hundred samples `(samples, ...)`, and their labels `(samples, components)`.

    Returns:
        A dict with the weights under `separator`, and statistics of the data under `scale`, which
        must not be trained. These are the minimum (`floor`) and the range (`span`) of the values,
        and their mean (`level`) and `variance` after scaling to between 0 and 1.

    Examples:
        >>> import jax
        >>> from compjax import datasets, transfer
        >>> key, (seen, _) = jax.random.key(0), datasets.split_combinations((10, 10))
        >>> separator = transfer.Separator(transfer.Concatenative(2), (10, 10))
        >>> init = lambda key: transfer.init_separator(
        ...     key, separator, transfer.words_batch(key, seen, 256)
        ... )
        >>> sorted(jax.eval_shape(init, key))
        ['scale', 'separator']
    """
    x, labels = batch
    floor, span = x.min(), jnp.maximum(jnp.ptp(x), 1e-12)
    scaled = (x - floor) / span
    level, variance = scaled.mean().clip(0.01, 0.99), scaled.var(axis=0).mean() + 1e-8
    variables = separator.init(key, key, _as_places(x[:2]), labels[:2], level, 0, method="remix")
    params = variables["params"]
    if measured := separator.form.measured_weights(_as_places(scaled), labels):
        params["form"] |= measured
    scale = {"floor": floor, "span": span, "level": level, "variance": variance}
    return {"separator": params, "scale": scale}


def recombine(
    key: PRNGKeyArray, separator: Separator, params: PyTree, batch: Batch, real_share: float = 0.2
) -> tuple[Batch, Float[Array, ""], Float[Array, ""]]:
    """Splits the samples of a batch into parts, and joins parts of different samples.

    New sample `i` takes its first part from sample `i`, its second part from sample `i - 1`, and so
    on. In a batch of random order, this can produce every combination of labels, so there is no
    need to know which combinations the data lacks.

    Args:
        key: The random key for the noise on the codes, and for any jitter.
        separator: The separator that splits the samples.
        params: The separator's parameters, as `init_separator` returns them.
        batch: Samples `(samples, ...)` and labels `(samples, components)`.
        real_share: The share of the samples that keep their own parts and labels.

    Returns:
        The new batch, the separator's mean error, and the mean KL divergence of its codes. Train
        the separator on a weighted sum of the last two. A squared error is divided by the variance
        of the data.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> key, batch = jax.random.key(0), (jnp.eye(2), jnp.array([[0, 0], [1, 1]]))
        >>> separator = transfer.Separator(transfer.Additive(2), (2, 2), width=4)
        >>> @jax.jit
        ... def mix(batch):
        ...     params = transfer.init_separator(key, separator, batch)
        ...     return transfer.recombine(key, separator, params, batch, real_share=0.0)
        >>> (x, labels), error, kl = mix(batch)
        >>> labels.tolist()
        [[0, 1], [1, 0]]
    """
    x, labels = batch
    chex.assert_shape(labels, (len(x), len(separator.classes)))
    scale, kept = lax.stop_gradient(params["scale"]), round(real_share * len(x))
    bound = separator.bind({"params": params["separator"]})
    error, kl, mixed = bound.remix(key, _normalize(x, scale), labels, scale["level"], kept)
    mixed = _denormalize(mixed, scale).reshape(x.shape)
    labels = jnp.stack(_stagger(list(labels.T), kept), axis=1)
    unit = scale["variance"] if separator.form.is_squared_error else 1
    return (mixed, labels), error.mean() / unit, kl.mean()


def separate(separator: Separator, params: PyTree, batch: Batch) -> dict[str, Array]:
    """Returns the parts that `recombine` finds, each in the shape and the units of a sample.

    Args:
        separator: The separator that splits the samples.
        params: The separator's trained parameters, laid out as `init_separator` returns them.
        batch: Samples `(samples, ...)`, and their true or predicted labels.

    Returns:
        A dict with the parts as `recovered_components`, of shape `(samples, components, ...)`, and
        the samples rebuilt from those parts as `reconstructions`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> key, batch = jax.random.key(0), (jnp.eye(3), jnp.zeros((3, 2), int))
        >>> separator = transfer.Separator(transfer.Additive(2), (2, 2), width=4)
        >>> def parts(batch):
        ...     params = transfer.init_separator(key, separator, batch)
        ...     return transfer.separate(separator, params, batch)["recovered_components"]
        >>> jax.eval_shape(parts, batch).shape
        (3, 2, 3)
    """
    (x, labels), scale = batch, params["scale"]
    scaled = _normalize(x, scale)
    shown = separator.bind({"params": params["separator"]}).show(scaled, labels, scale["level"])
    whole, *parts = (
        _denormalize(jnp.broadcast_to(y, scaled.shape), scale).reshape(x.shape) for y in shown
    )
    return {"reconstructions": whole, "recovered_components": jnp.stack(parts, axis=1)}


def _stagger(parts: PerComponent, kept: int) -> PerComponent:
    """Rolls part `k` along the batch by `k` samples, leaving the first `kept` samples in place."""
    return [
        jnp.concatenate([part[:kept], jnp.roll(part[kept:], k, axis=0)])
        for k, part in enumerate(parts)
    ]


def _normalize(x: Float[Array, "samples ..."], scale: PyTree) -> Places:
    return (_as_places(x) - scale["floor"]) / scale["span"]


def _denormalize(x: Array, scale: PyTree) -> Array:
    return x * scale["span"] + scale["floor"]


def _as_places(x: Float[Array, "samples ..."]) -> Places:
    """Flattens each sample to `(places, channels)`. A vector is given a single channel."""
    return x.reshape(len(x), -1, x.shape[-1] if x.ndim > 2 else 1)
