"""Meta-training, one episode per step."""

import dataclasses
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from compjax.config.meta import Support
from compjax.meta.corpus import Examples, Pool, Sequences
from compjax.meta.episodes import Episode, sample_episode
from compjax.meta.family import Family
from compjax.training import Hyper, State, stream


class Learner(Protocol):
    """A hashable value that learns from episodes. Sampling and scoring are not its concern."""

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree: ...

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Array: ...

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> tuple[Array, Array]:
        """`limit` tokens for each command, padded with END, and whether all scores were finite."""
        ...


class TrainData(NamedTuple):
    pool: Pool
    family: Family


def _optimizer(hyper: Hyper, step: Array) -> optax.GradientTransformation:
    rate = hyper["learning_rate"] * jnp.where(step < hyper["decay_step"], 1, hyper["decay"])
    return optax.chain(optax.clip_by_global_norm(hyper["clip_norm"]), optax.adam(rate))


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The static part of a training. Rows that differ only in their family share one."""

    learner: Learner
    support: Support
    support_size: int
    query_size: int

    def episode(self, key: PRNGKeyArray, data: TrainData) -> Episode:
        return sample_episode(key, *data, self.support, self.support_size, self.query_size)

    def init(self, key: PRNGKeyArray, data: TrainData, hyper: Hyper) -> State:
        params = self.learner.init(stream(key, "init"), self.episode(key, data))
        step = jnp.zeros((), jnp.int32)
        return State(key, step, params, _optimizer(hyper, step).init(params))

    def step(self, state: State, data: TrainData, hyper: Hyper) -> tuple[State, dict[str, Array]]:
        episode = self.episode(stream(state.key, "episodes", state.step), data)
        key = stream(state.key, "dropout", state.step)
        loss, grads = jax.value_and_grad(self.learner.loss, argnums=1)(key, state.params, episode)
        return state.update(_optimizer(hyper, state.step), grads), {"loss": loss}
