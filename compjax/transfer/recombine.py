"""Training on recombined samples.

A separator learns to split each labelled training sample into one part per component. Parts of
different samples are joined, and the classifier trains on those. Every combination of labels then
occurs, and nothing needs to know which ones the data lacks. Prediction is the classifier alone.
"""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from compjax.training import Hyper, State, stream
from compjax.transfer.forms import Each, Form, Samples
from compjax.transfer.sampling import Batch, Distribution, sample
from compjax.transfer.train import Trainer

Labels = Int[Array, "samples components"]

_SCALE_SAMPLES = 256
_EXTRA_PENALTY = 3.0  # at the start, so that labels explain what they can before codes do


class Separator(nn.Module):
    """A variational autoencoder with one decoder per component, which reads a label and a code."""

    form: Form
    classes: tuple[int, ...]
    width: int
    code_size: int

    def _network(self, x: Array, size: int, name: str) -> Array:
        for depth in (1, 2):
            x = nn.relu(nn.Dense(self.width, name=f"{name}_dense{depth}")(x))
        return nn.Dense(size, name=f"{name}_dense3")(x)

    @nn.compact
    def __call__(
        self, key: PRNGKeyArray, x: Samples, labels: Labels
    ) -> tuple[Each, Float[Array, " samples"]]:
        """The fields, and the nats that their codes hold."""
        count = len(x)
        given = [jax.nn.one_hot(*pair) for pair in zip(labels.T, self.classes, strict=True)]
        codes = jnp.zeros((count, len(given), 0))
        nats = jnp.zeros(count)
        if self.code_size and self.form.has_codes:
            inputs = jnp.concatenate([x.reshape(count, -1), *given], axis=1)
            moments = self._network(inputs, 2 * len(given) * self.code_size, "encoder")
            mean, log_variance = jnp.split(moments.reshape(count, len(given), -1), 2, axis=2)
            log_variance -= 2
            codes = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
            nats = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(axis=(1, 2)) / 2
        fields = []
        for k in range(len(given)):
            inputs = jnp.hstack([codes[:, k], *(3 * given[j] for j in self.form.reads(k))])
            shape = self.form.field_shape(k, *x.shape[1:])
            fields.append(
                self._network(inputs, math.prod(shape), f"decoder{k}").reshape(-1, *shape)
            )
        return fields, nats

    def remix(
        self, key: PRNGKeyArray, x: Samples, labels: Labels, level: Array, kept: int
    ) -> tuple[Array, Array, Samples]:
        """Each sample's squared error and nats, and the samples that `_stagger` makes."""
        fields, nats = self(key, x, labels)
        fields = [field + jax.scipy.special.logit(level) for field in fields]
        parts = self.form.split(lax.stop_gradient(fields), x)
        return self.form.error(fields, x), nats, self.form.join(_stagger(parts, kept))


def _stagger(parts: Each, kept: int) -> Each:
    """Sample `i` gets its first part, the second of sample `i - 1`, and so on, but for the first
    `kept` samples, which stay as they are."""
    return [
        jnp.concatenate([part[:kept], jnp.roll(part[kept:], k, axis=0)])
        for k, part in enumerate(parts)
    ]


def _as_places(x: Array) -> Samples:
    """The last axis holds channels, unless it is the only one."""
    return x.reshape(len(x), -1, x.shape[-1] if x.ndim > 2 else 1)


def _measure(x: Array) -> dict[str, Array]:
    """The data's floor and range, and its mean and variance once those are taken out."""
    floor, span = x.min(), jnp.maximum(jnp.ptp(x), 1e-12)
    scaled = (x - floor) / span
    return {
        "floor": floor,
        "span": span,
        "level": scaled.mean().clip(0.01, 0.99),
        "variance": scaled.var(axis=0).mean() + 1e-8,
    }


@dataclasses.dataclass(frozen=True)
class Recombiner:
    """Updates the separator and the classifier together, one batch at each step."""

    trainer: Trainer  # of the classifier
    separator: Separator
    steps: int
    code_penalty: float
    real_share: float

    def init(self, key: PRNGKeyArray, data: Distribution, hyper: Hyper) -> State:
        index = jnp.arange(_SCALE_SAMPLES)
        x, labels = sample(stream(key, "scale"), self.trainer.composer, data, index)
        scale = _measure(x)
        arguments = key, _as_places(x[:2]), labels[:2], scale["level"], 0
        variables = self.separator.init(stream(key, "separator"), *arguments, method="remix")
        params = self.trainer.model.init(stream(key, "init"), x[:1])
        params |= {"separator": variables["params"], "scale": scale}
        return State.start(key, params, self.trainer.optimizer_at(hyper, 0))

    def remix(self, key: PRNGKeyArray, params: PyTree, batch: Batch) -> tuple[Array, Array, Batch]:
        """The separator's error in units of the data's variance, its nats, and the new batch."""
        x, labels = batch
        scale = params["scale"]
        scaled = (_as_places(x) - scale["floor"]) / scale["span"]
        kept = round(self.real_share * len(x))
        separator = self.separator.bind({"params": params["separator"]})
        error, nats, mixed = separator.remix(key, scaled, labels, scale["level"], kept)
        labels = jnp.stack(_stagger(list(labels.T), kept), axis=1)
        mixed = (mixed * scale["span"] + scale["floor"]).reshape(x.shape)
        return error.mean() / scale["variance"], nats.mean(), (mixed, labels)

    def step(
        self, state: State, data: Distribution, hyper: Hyper
    ) -> tuple[State, dict[str, Array]]:
        batch = self.trainer.batch(state, data)
        key, scale = stream(state.key, "codes", state.step), state.params["scale"]
        early = jnp.maximum(0, 1 - 2 * state.step / self.steps)
        penalty = self.code_penalty * (1 + _EXTRA_PENALTY * early)

        def separate(weights: PyTree) -> tuple[Array, tuple[dict[str, Array], Batch]]:
            error, nats, mixed = self.remix(key, {"separator": weights, "scale": scale}, batch)
            return error + penalty * nats, ({"separation": error, "nats": nats}, mixed)

        own, (terms, mixed) = jax.grad(separate, has_aux=True)(state.params["separator"])

        def measure(params: PyTree) -> tuple[dict[str, Array], PyTree]:
            classifier = {name: params[name] for name in ("extractor", "predictor")}
            return self.trainer.measure(state, classifier, mixed, hyper)

        def total(params: PyTree) -> Array:
            return measure(params)[0]["loss"] + separate(params["separator"])[0]

        info, grads = measure(state.params)
        grads |= {"separator": own, "scale": jax.tree.map(jnp.zeros_like, scale)}
        value = info["loss"] + terms["separation"] + penalty * terms["nats"]
        moved = state.update(self.trainer.optimizer_at(hyper, state.step), total, value, grads)
        return moved._replace(params=moved.params | {"scale": scale}), info | terms
