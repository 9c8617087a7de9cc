"""Training a classifier on recombined samples. Prediction is the classifier alone."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from compjax.experiment import Scalar, State, compiled, static, trainable
from compjax.keys import stream
from compjax.transfer.networks import Latents, Samples
from compjax.transfer.recombination.poses import balance_patterns, fit_poses, move_poses
from compjax.transfer.recombination.separator import Separator, init_separator, recombine, separate
from compjax.transfer.sampling import Batch, distinct_samples
from compjax.transfer.training import Terms, TransferExperiment

_SCALE_SAMPLES = 256  # from which the data's range and variance are taken
_POSE_SAMPLES, _POSE_VALUES = 2_048, 2**25
_OFFERED = 3  # samples for each one that a balanced batch takes
_EXTRA_PENALTY = 3.0  # at the start, so that labels explain what they can before codes do


class RecombineExperiment(TransferExperiment, kw_only=True):
    """Updates the separator and the classifier together, one batch at each step."""

    separator: Separator = static()
    code_penalty: Scalar
    real_share: float = static()

    @property
    def fixed(self) -> tuple[str, ...]:
        return ("scale",)

    def _separator_params(self, key: PRNGKeyArray) -> PyTree:
        batch = self.train_data.sample(stream(key, "scale"), jnp.arange(_SCALE_SAMPLES))
        return init_separator(stream(key, "separator"), self.separator, batch)

    @compiled
    def init(self, key: PRNGKeyArray) -> State:
        return self.start(key, self._networks(key) | self._separator_params(key))

    def separator_loss(
        self, state: State, batch: Batch, weights: PyTree
    ) -> tuple[Array, tuple[Terms, Batch]]:
        """At this state's step, with its terms and the recombined batch."""
        early = jnp.maximum(0, 1 - 2 * state.step / self.steps)
        penalty = self.code_penalty * (1 + _EXTRA_PENALTY * early)
        key = self._stream(state, "codes")
        params = state.params_with(weights)
        mixed, error, kl = recombine(key, self.separator, params, batch, self.real_share)
        return error + penalty * kl, ({"separation": error, "nats": kl}, mixed)

    @compiled
    def step(self, state: State) -> tuple[State, Terms]:
        batch = self.batch(self._stream(state, "batches"))
        separator_loss = functools.partial(self.separator_loss, state, batch)
        weights = trainable(state.params, self.fixed)

        def measure_classifier(weights: PyTree) -> tuple[Terms, PyTree, PyTree]:
            return self._measure(state, {k: weights[k] for k in self.model.networks}, mixed)

        def loss_fn(weights: PyTree) -> Array:
            return measure_classifier(weights)[0]["loss"] + separator_loss(weights)[0]

        differentiated = jax.value_and_grad(separator_loss, has_aux=True)
        (own_loss, (own_terms, mixed)), own_grads = differentiated(
            {"separator": weights["separator"]}
        )
        terms, batch_stats, grads = measure_classifier(weights)
        optimizer, loss = self._optimizer_at(state.step), terms["loss"] + own_loss
        moved = state.update(optimizer, loss_fn, loss, grads | own_grads, batch_stats, self.fixed)
        return moved, terms | own_terms

    def recover(self, params: PyTree, x: Samples, latents: Latents) -> dict[str, Array]:
        return separate(self.separator, params, (x, self.model.labels(params, latents)))

    @compiled
    def trial(self, key: PRNGKeyArray, batch: Batch) -> Batch:
        """The batch, recombined by a separator that has trained alone."""

        def step(state: State, _: None) -> tuple[State, None]:
            drawn = self.batch(self._stream(state, "batches"))

            def loss_fn(weights: PyTree) -> Array:
                return self.separator_loss(state, drawn, weights)[0]

            loss, grads = jax.value_and_grad(loss_fn)(trainable(state.params, self.fixed))
            optimizer = self._optimizer_at(state.step)
            return state.update(optimizer, loss_fn, loss, grads, fixed=self.fixed), None

        first = self.start(key, self._separator_params(key))
        params = lax.scan(step, first, length=self.steps)[0].params
        return recombine(key, self.separator, params, batch, real_share=0)[0]


class FactorExperiment(TransferExperiment, kw_only=True):
    """Trains the classifier on images whose object has been moved, scaled and recoloured."""

    real_share: float = static()

    @property
    def fixed(self) -> tuple[str, ...]:
        return ("poses",)

    def _poses(self, key: PRNGKeyArray) -> PyTree:
        count = min(_POSE_SAMPLES, _POSE_VALUES // math.prod(self.sample_shape))
        batch = distinct_samples(stream(key, "poses"), self.train_data, count)
        return fit_poses(batch, self.classes)

    @compiled
    def init(self, key: PRNGKeyArray) -> State:
        return self.start(key, self._networks(key) | {"poses": self._poses(key)})

    @compiled
    def step(self, state: State) -> tuple[State, Terms]:
        poses, offered = state.params["poses"], jnp.arange(_OFFERED * self.batch_size)
        drawn = self.train_data.sample(self._stream(state, "batches"), offered)
        batch = balance_patterns(self._stream(state, "balance"), poses, drawn, self.batch_size)
        moved = move_poses(self._stream(state, "moves"), poses, batch, self.real_share)
        return self._descend(state, moved)

    @compiled
    def trial(self, key: PRNGKeyArray, batch: Batch) -> Batch:
        """The batch, with all that can move drawn anew."""
        return move_poses(key, self._poses(key), batch, real_share=0)
