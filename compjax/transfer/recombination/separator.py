"""Splitting labelled samples into one part per component, and joining parts of different ones."""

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

# Both were chosen on validation images.
_LOG_VARIANCE_SHIFT = 2.0  # so that codes start with little noise
_LABEL_GAIN = 3.0  # so that a decoder heeds its label before its code


class Separator(nn.Module):
    """A conditional variational autoencoder (Sohn, Lee and Yan 2015) with a decoder per component.

    ```
    c_1 ... c_K ~ q(c | x, y)             a code for each component
    field_k = decoder_k(c_k, y_k)
    loss = |x - form(fields)|^2 / variance + code_penalty KL(q || N(0, I))
    ```

    Use it through `init_separator` and `recombine`.

    Attributes:
        form: How fields make a sample, such as `Additive` or `Occlusive`.
        classes: For each component, their number.
        width: The hidden units of each network.
        code_size: The units that describe a part beyond its label.
        jitter: Whether layers of an image shift by up to a pixel before they are joined. The
            traces that they keep of each other then no longer line up with anything.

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
        """The fields, and the KL divergence of their codes. With no key, codes have no noise."""
        count = len(x)
        given = [jax.nn.one_hot(*pair) for pair in zip(labels.T, self.classes, strict=True)]
        codes, kl = jnp.zeros((count, len(given), 0)), jnp.zeros(count)
        if self.code_size and self.form.has_codes:
            inputs = jnp.concatenate([x.reshape(count, -1), *given], axis=1)
            moments = self._network(inputs, 2 * len(given) * self.code_size, "encoder")
            mean, log_variance = jnp.split(moments.reshape(count, len(given), -1), 2, axis=2)
            log_variance -= _LOG_VARIANCE_SHIFT
            noise = 0 if key is None else jax.random.normal(key, mean.shape)
            codes = mean + jnp.exp(log_variance / 2) * noise
            kl = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(axis=(1, 2)) / 2
        fields = []
        for k in range(len(given)):
            known = (_LABEL_GAIN * given[j] for j in self.form.reads(k))
            shape = self.form.field_shape(k, *x.shape[1:])
            field = self._network(
                jnp.hstack([codes[:, k], *known]), math.prod(shape), f"decoder{k}"
            )
            fields.append(field.reshape(-1, *shape))
        return fields, kl

    def remix(
        self, key: PRNGKeyArray, x: Places, labels: Labels, level: Float[Array, ""], kept: int
    ) -> tuple[Float[Array, " samples"], Float[Array, " samples"], Places]:
        """Each sample's error and KL divergence, and the recombined samples."""
        fields, kl = self(key, x, labels)
        fields = [self.form.started(field, level) for field in fields]
        parts = _stagger(self.form.split(lax.stop_gradient(fields), x), kept)
        if self.jitter and self.form.has_layers and self.form.row_size > 1:
            parts = [
                jittered(stream(key, "jitter", k), part, self.form.row_size, kept)
                for k, part in enumerate(lax.optimization_barrier(parts))
            ]
        return self.form.error(fields, x), kl, self.form.join(parts)

    def show(self, x: Places, labels: Labels, level: Float[Array, ""]) -> PerComponent:
        """The sample as its parts make it again, and then each part alone."""
        fields = [self.form.started(field, level) for field in self(None, x, labels)[0]]
        parts = self.form.split(fields, x)
        return [self.form.join(parts), *self.form.show(parts)]


def init_separator(key: PRNGKeyArray, separator: Separator, batch: Batch) -> PyTree:
    """The `separator`'s initial weights, and the data's `scale`, which is not to be trained.

    Args:
        key: For the weights.
        separator: The module.
        batch: A few hundred samples `(samples, ...)`, and their labels `(samples, components)`.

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
    params = separator.init(key, key, _as_places(x[:2]), labels[:2], level, 0, method="remix")[
        "params"
    ]
    if measured := separator.form.measured_weights(_as_places(scaled), labels):
        params["form"] |= measured
    scale = {"floor": floor, "span": span, "level": level, "variance": variance}
    return {"separator": params, "scale": scale}


def recombine(
    key: PRNGKeyArray, separator: Separator, params: PyTree, batch: Batch, real_share: float = 0.2
) -> tuple[Batch, Float[Array, ""], Float[Array, ""]]:
    """A batch in which sample `i` has its own first part, the second of sample `i - 1`, and so on.

    Every combination of labels then occurs, and nothing needs to know which ones the data lacks.

    Args:
        key: For the codes.
        separator: The module.
        params: From `init_separator`.
        batch: Samples `(samples, ...)` and labels `(samples, components)`.
        real_share: The share of the batch that stays as it is.

    Returns:
        The new batch, in the same shapes; and the separator's two losses, as means: its error,
        which if it is squared is in units of the data's variance, and its codes' KL divergence.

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
    scaled = (_as_places(x) - scale["floor"]) / scale["span"]
    bound = separator.bind({"params": params["separator"]})
    error, kl, mixed = bound.remix(key, scaled, labels, scale["level"], kept)
    mixed = (mixed * scale["span"] + scale["floor"]).reshape(x.shape)
    labels = jnp.stack(_stagger(list(labels.T), kept), axis=1)
    unit = scale["variance"] if separator.form.is_squared_error else 1
    return (mixed, labels), error.mean() / unit, kl.mean()


def separate(separator: Separator, params: PyTree, batch: Batch) -> dict[str, Array]:
    """The parts that `recombine` finds, each in the shape and the units of a sample.

    Args:
        separator: The module.
        params: From `init_separator`, and trained.
        batch: Samples `(samples, ...)`, and their true or predicted labels.

    Returns:
        The `recovered_components`, of shape `(samples, components, ...)`, and the
        `reconstructions` that they make when they are joined again.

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
    scaled = (_as_places(x) - scale["floor"]) / scale["span"]
    shown = separator.bind({"params": params["separator"]}).show(scaled, labels, scale["level"])
    whole, *parts = (
        (jnp.broadcast_to(y, scaled.shape) * scale["span"] + scale["floor"]).reshape(x.shape)
        for y in shown
    )
    return {"reconstructions": whole, "recovered_components": jnp.stack(parts, axis=1)}


def _stagger(parts: PerComponent, kept: int) -> PerComponent:
    """Moves part `k` on by `k` samples, but for the first `kept` samples."""
    return [
        jnp.concatenate([part[:kept], jnp.roll(part[kept:], k, axis=0)])
        for k, part in enumerate(parts)
    ]


def _as_places(x: Float[Array, "samples ..."]) -> Places:
    """The last axis holds channels, unless it is the only one."""
    return x.reshape(len(x), -1, x.shape[-1] if x.ndim > 2 else 1)
