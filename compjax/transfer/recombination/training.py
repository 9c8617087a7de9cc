"""The experiments that train a classifier on recombined samples.

Only training differs from the variant `standard`. A prediction is one pass through the classifier.
"""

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

# The range and the variance of the data are measured on this many samples.
_SCALE_SAMPLES = 256
# Poses are fitted on at most this many images, with at most this many values in total.
_POSE_SAMPLES, _POSE_VALUES = 2_048, 2**25
# A balanced batch is resampled from this many times as many images.
_OVERSAMPLING = 3
# The code penalty starts this many times its value higher, and falls to its value halfway through
# training. The decoders thus learn what the labels can explain before they come to use the codes.
_EXTRA_PENALTY = 3.0


class RecombineExperiment(TransferExperiment, kw_only=True):
    """An experiment that trains a separator and the classifier side by side.

    Each step draws a batch, and the separator splits and recombines it. The separator is updated on
    its loss for the real batch, and the classifier on its loss for the recombined batch.
    """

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
        return self.start(key, self._network_params(key) | self._separator_params(key))

    def separator_loss(
        self, state: State, batch: Batch, weights: PyTree
    ) -> tuple[Array, tuple[Terms, Batch]]:
        """Returns the separator's loss at this step, the terms of that loss, and the new batch."""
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

        def classifier_grads(weights: PyTree) -> tuple[Terms, PyTree, PyTree]:
            networks = {name: weights[name] for name in self.model.networks}
            return self._terms_and_grads(state, networks, mixed)

        def loss_fn(weights: PyTree) -> Array:
            return classifier_grads(weights)[0]["loss"] + separator_loss(weights)[0]

        # The classifier treats the recombined batch as data, and sends the separator no gradient.
        (separator_value, (separator_terms, mixed)), separator_grads = jax.value_and_grad(
            separator_loss, has_aux=True
        )({"separator": weights["separator"]})
        terms, batch_stats, grads = classifier_grads(weights)
        optimizer = self._optimizer_at(state.step)
        loss, grads = terms["loss"] + separator_value, grads | separator_grads
        updated = state.update(optimizer, loss_fn, loss, grads, batch_stats, self.fixed)
        return updated, terms | separator_terms

    def recover(self, params: PyTree, x: Samples, latents: Latents) -> dict[str, Array]:
        return separate(self.separator, params, (x, self.model.labels(params, latents)))

    @compiled
    def trial(self, key: PRNGKeyArray, batch: Batch) -> Batch:
        """Trains the separator without the classifier, and then recombines the batch with it."""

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
    """An experiment that trains on images whose object has been moved, scaled and recoloured."""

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
        return self.start(key, self._network_params(key) | {"poses": self._poses(key)})

    @compiled
    def step(self, state: State) -> tuple[State, Terms]:
        poses, index = state.params["poses"], jnp.arange(_OVERSAMPLING * self.batch_size)
        drawn = self.train_data.sample(self._stream(state, "batches"), index)
        batch = balance_patterns(self._stream(state, "balance"), poses, drawn, self.batch_size)
        moved = move_poses(self._stream(state, "moves"), poses, batch, self.real_share)
        return self._update(state, moved)

    @compiled
    def trial(self, key: PRNGKeyArray, batch: Batch) -> Batch:
        """Fits the poses, and returns the batch with every label that moves the object redrawn."""
        return move_poses(key, self._poses(key), batch, real_share=0)
