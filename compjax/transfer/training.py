"""Training the extractor, the predictor and the decoder together, and scoring them."""

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from compjax.experiment import (
    Experiment,
    Optimizer,
    Scalar,
    Scores,
    State,
    at_rate,
    compiled,
    static,
    trainable,
)
from compjax.keys import seed_key, stream
from compjax.latents import L2
from compjax.ops.batching import mean_and_grad
from compjax.transfer import evaluation, latent_search
from compjax.transfer.loss import loss_settings, sample_losses, training_loss
from compjax.transfer.model import Model
from compjax.transfer.networks import Latents, Samples
from compjax.transfer.sampling import Batch, Distribution

_WARM_UP = 0.03  # the share of a cosine schedule in which the rate rises
_LARGEST_LATENT = 65_504  # that of float16, in which they are stored; sound ones stay near 1

Terms = dict[str, Float[Array, ""]]


class TransferExperiment(Experiment, kw_only=True):
    """The method of *Transferability of Compositionality*. `compjax.build` makes one.

    A step descends `training_loss` on a fresh batch. An evaluation fills the memory, runs `search`,
    and counts samples whose labels are all right: `train_accuracy` on seen combinations, and
    `test_accuracy` on unseen ones.

    Attributes:
        model: The three networks.
        classes: For each component, their number.
        train_data: What training draws from.
        seen_data: What `train_accuracy` is scored on. Only `score` reads it and the next two.
        unseen_data: What `test_accuracy` is scored on.
        seen_combinations: Of shape `(combinations, components)`, in lexicographic order.
        samples: How many to score, of seen and of unseen combinations.
        evaluation_batch_size: How many of each one call of `score` takes.
        train_micro_batch: The samples that a CPU's cache holds in training; None for all.
        search_micro_batch: The same in the search. The other attributes are the settings of the
            same names, of which rates and weights are leaves.

    Examples:
        >>> import compjax, jax
        >>> experiment = compjax.build(compjax.transfer_config(task="words", batch_size=8))
        >>> x, labels = experiment.batch(jax.random.key(0))
        >>> x.shape, float(experiment.beta) > 0
        ((8, 18, 27), True)
    """

    model: Model = static()
    classes: tuple[int, ...] = static()
    train_data: Distribution
    batch_size: int = static()
    optimizer: Optimizer = static(default=optax.adam)
    learning_rate: Scalar
    schedule: Literal["constant", "cosine"] = static()
    alpha: Scalar
    beta: Scalar
    eta: Scalar
    reconstruction_l2: L2 = static()
    hidden_l2: L2 = static()
    train_micro_batch: int | None = static(default=None)

    seen_data: Distribution
    unseen_data: Distribution
    seen_combinations: Int[ArrayLike, "combinations components"]
    samples: tuple[int, int] = static()
    evaluation_batch_size: int = static()
    memory_size: int = static()
    inference_optimizer: Optimizer = static(default=optax.adam)
    inference_steps: int = static()
    inference_rate: Scalar
    gamma: Scalar
    inference_l2: L2 = static()
    manifold_l2: L2 = static()
    search_micro_batch: int | None = static(default=None)

    def batch(self, key: PRNGKeyArray) -> Batch:
        """Draws one. A seed's step `i` trains on that of `compjax.stream(key, "batches", i)`."""
        return self.train_data.sample(key, jnp.arange(self.batch_size))

    @property
    def fixed(self) -> tuple[str, ...]:
        """The entries of `params` that hold statistics of the data, which training leaves alone."""
        return ()

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return jax.eval_shape(type(self).batch, self, seed_key(0))[0].shape[1:]

    @compiled
    def init(self, key: PRNGKeyArray) -> State:
        return self.start(key, self._networks(key))

    def start(self, key: PRNGKeyArray, params: PyTree) -> State:
        return State.start(key, params, self._optimizer_at(0), self.fixed)

    @compiled
    def step(self, state: State) -> tuple[State, Terms]:
        return self._descend(state, self.batch(self._stream(state, "batches")))

    def _networks(self, key: PRNGKeyArray) -> PyTree:
        x, _ = self.train_data.sample(key, jnp.arange(1))
        return self.model.init(stream(key, "init"), x)

    def _descend(self, state: State, batch: Batch) -> tuple[State, Terms]:
        weights = trainable(state.params, self.fixed)
        terms, batch_stats, grads = self._measure(state, weights, batch)

        def loss_fn(weights: PyTree) -> Array:
            return self._measure(state, weights, batch)[0]["loss"]

        optimizer = self._optimizer_at(state.step)
        return state.update(
            optimizer, loss_fn, terms["loss"], grads, batch_stats, self.fixed
        ), terms

    def memory(self, key: PRNGKeyArray, params: PyTree) -> Latents:
        """That of the seed with this key. A smaller memory is a prefix of a larger one."""
        x, _ = self.train_data.sample(stream(key, "memory"), jnp.arange(self.memory_size))
        return latent_search.make_memory(self.model, params, x, self.search_micro_batch)

    def search(
        self, params: PyTree, memory: Array | None, x: Samples
    ) -> tuple[Latents, Int[Array, "samples path components"]]:
        """`compjax.transfer.search`, with this experiment's settings."""
        how: dict[str, Any] = {
            "optimizer": self.inference_optimizer,
            "micro_batch": self.search_micro_batch,
        }
        return latent_search.search(
            self.model, params, memory, x, **latent_search.settings_of(self) | how
        )

    def recover(self, params: PyTree, x: Samples, latents: Latents) -> dict[str, Array]:
        """What `Model.recover` makes of samples' final latents, if there is a decoder."""
        return {} if self.model.decoder is None else self.model.recover(params, latents)

    @property
    def evaluation_batches(self) -> int:
        return -(-max(self.samples) // self.evaluation_batch_size)

    @compiled
    def score(self, key: PRNGKeyArray, params: PyTree, batch: Int[Array, ""] | int) -> Scores:
        size = self.evaluation_batch_size
        index = batch * size + jnp.arange(size)
        (x, labels), components = jax.tree.map(
            lambda *halves: jnp.stack(halves),
            self.seen_data.sample_evenly(stream(key, "seen"), index),
            self.unseen_data.sample_evenly(stream(key, "unseen"), index),
        )
        memory = self.memory(key, params) if self.inference_steps else None
        latents, path = self.search(params, memory, x.reshape(-1, *x.shape[2:]))
        finite = jnp.isfinite(jnp.concatenate(self.model.logits(params, latents), axis=1)).all()
        finite &= (jnp.abs(latents) <= _LARGEST_LATENT).all()
        latents, path = (y.reshape(2, size, *y.shape[1:]) for y in (latents, path))
        counted = index[None] < jnp.array(self.samples)[:, None]
        recover = functools.partial(self.recover, params)
        items = {
            "each": {"labels": labels, "predictions": path[:, :, -1], "latents": latents},
            "pictures": evaluation.pictures(recover, x, components, latents),
            "memory": memory,
        }
        scores = evaluation.count(path, labels, counted, self.seen_combinations)
        answers = {"labels": labels[1], "predictions": path[1, :, -1], "counted": counted[1]}
        answers["places"] = self.unseen_data.identify(stream(key, "unseen"), index, x[1])
        return scores._replace(finite=finite, items=items, answers=answers)

    def _stream(self, state: State, name: str) -> PRNGKeyArray:
        return stream(state.key, name, self.earlier_draws + state.step)

    def _optimizer_at(self, step: Array | int) -> optax.GradientTransformation:
        rate = self.learning_rate
        if self.schedule == "cosine":
            warm_up = jnp.minimum(1, (step + 1) / (_WARM_UP * self.steps))
            rate = rate * warm_up * optax.cosine_decay_schedule(1, self.steps)(step)
        return at_rate(self.optimizer, rate)

    def _measure(self, state: State, weights: PyTree, batch: Batch) -> tuple[Terms, PyTree, PyTree]:
        """The loss's terms under this step's noise, the new batch statistics, and the gradient."""
        key = self._stream(state, "noise")
        settings = loss_settings(self)

        def whole(weights: PyTree) -> tuple[Array, tuple[Terms, PyTree]]:
            return training_loss(key, self.model, state.params_with(weights), batch, **settings)

        def each(weights: PyTree, piece: PyTree) -> dict[str, Array]:
            keys, x, labels = piece
            params = state.params_with(weights)
            return sample_losses(keys, self.model, params, x, labels, **settings)[0]

        if self.train_micro_batch is None:
            grads, (terms, batch_stats) = jax.grad(whole, has_aux=True)(weights)
            return terms, batch_stats, grads
        pieces = jax.random.split(key, self.batch_size), *batch
        terms, grads = mean_and_grad(each, weights, pieces, self.train_micro_batch)
        return terms, None, grads
