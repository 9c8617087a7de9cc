"""Meta-training, one episode per step."""

import dataclasses
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax.config.meta import Support
from compjax.meta.corpus import Examples, Pool, Sequences
from compjax.meta.episodes import Episode, sample_episode
from compjax.meta.family import Family
from compjax.training import Hyper, Optimizer, State, stream


class Prediction(NamedTuple):
    """A learner's answers to a batch of commands.

    Attributes:
        tokens: `limit` tokens for each command, ended and padded with 0.
        finite: Whether every score behind them was finite. If not, the seed counts as diverged.
        attention: Optionally, how much each step of a command reads each support example.
    """

    tokens: Int[Array, "queries limit"]
    finite: Bool[Array, ""] | bool = True
    attention: Float[Array, "queries time support"] | None = None


class Learner(Protocol):
    """A hashable value, such as a frozen dataclass, with three pure methods for one seed.

    The library draws its episodes, runs the optimizer and scores it.
    """

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """The initial parameters. The episode shows the shapes."""
        ...

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Array:
        """The scalar to minimize. The key is new at every step."""
        ...

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """Up to `limit` tokens for each command, given the support."""
        ...


class TrainData(NamedTuple):
    pool: Pool
    family: Family


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The static part of a training. Rows that differ only in their family share one."""

    learner: Learner
    support: Support
    support_size: int
    query_size: int
    optimizer: Optimizer = optax.adam

    def episode(self, key: PRNGKeyArray, data: TrainData) -> Episode:
        return sample_episode(key, *data, self.support, self.support_size, self.query_size)

    def episode_at(self, key: PRNGKeyArray, step: Array, data: TrainData) -> Episode:
        """The episode that the seed with this key trains on at `step`."""
        return self.episode(stream(key, "episodes", step), data)

    def _optimizer(self, hyper: Hyper, step: Array | int) -> optax.GradientTransformation:
        if not callable(self.optimizer):
            return self.optimizer
        rate = hyper["learning_rate"] * jnp.where(step < hyper["decay_step"], 1, hyper["decay"])
        clip = optax.clip_by_global_norm(hyper["clip_norm"])
        return optax.chain(clip, self.optimizer(rate))

    def init(self, key: PRNGKeyArray, data: TrainData, hyper: Hyper) -> State:
        params = self.learner.init(stream(key, "init"), self.episode(key, data))
        return State.start(key, params, self._optimizer(hyper, 0))

    def step(self, state: State, data: TrainData, hyper: Hyper) -> tuple[State, dict[str, Array]]:
        episode = self.episode_at(state.key, state.step, data)

        def loss_fn(params: PyTree) -> Array:
            return self.learner.loss(stream(state.key, "dropout", state.step), params, episode)

        loss, grads = jax.value_and_grad(loss_fn)(state.params)
        optimizer = self._optimizer(hyper, state.step)
        return state.update(optimizer, loss_fn, loss, grads), {"loss": loss}
