"""What a learner is, and how a Flax module becomes one."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import flax.linen as nn
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax import flax_modules
from compjax.datasets.text.corpus import Examples, Sequences
from compjax.errors import InputError
from compjax.experiment import BATCH_STATS, has_batch_stats, trainable
from compjax.meta.tasks.episodes import Episode


class Prediction(NamedTuple):
    """A learner's answers to a batch of commands.

    Attributes:
        tokens: Of shape `(commands, limit)`, ended and padded with 0.
        finite: Whether every score behind them was finite. If not, the seed counts as diverged.
        attention: Optionally, how much each step of a command reads each support example, of shape
            `(commands, time, support)`.

    Examples:
        >>> import compjax, jax.numpy as jnp
        >>> logits = jnp.zeros((2, 5, 7))
        >>> compjax.Prediction(logits.argmax(axis=2), jnp.isfinite(logits).all()).tokens.shape
        (2, 5)
    """

    tokens: Int[Array, "queries limit"]
    finite: Bool[Array, ""] | bool = True
    attention: Float[Array, "queries time support"] | None = None


@runtime_checkable
class Learner(Protocol):
    """A hashable value, such as a frozen dataclass, with three pure methods for one seed.

    The library draws its episodes, runs the optimizer and scores it.

    Examples:
        >>> import compjax, jax, jax.numpy as jnp
        >>> class Silent:
        ...     def init(self, key, episode):
        ...         return jnp.ones(())
        ...     def loss(self, key, params, episode):
        ...         return params**2
        ...     def predict(self, params, support, commands, limit):
        ...         return compjax.Prediction(jnp.zeros((len(commands.tokens), limit), int))
        >>> experiment = compjax.build(compjax.meta_config(), learner=Silent())
        >>> float(experiment.init(jax.random.key(0)).params)
        1.0
    """

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """The initial parameters. The episode shows the shapes."""
        ...

    def loss(
        self, key: PRNGKeyArray, params: PyTree, episode: Episode
    ) -> Array | tuple[Array, PyTree]:
        """The scalar to minimize. The key is new at every step.

        Where `params` has an entry `batch_stats`, it returns that entry's new value too.
        """
        ...

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """Up to `limit` tokens for each command, given the support."""
        ...


@dataclasses.dataclass(frozen=True)
class FlaxLearner:
    """A Flax module as a `Learner`. A module that is given as `learner` is wrapped in one.

    Attributes:
        module: It has the methods `loss(episode)` and `predict(support, commands, limit)`, and for
            `logits` a `__call__(episode)`. It may use dropout and batch statistics. A method that
            has an argument `train` is told its mode, and `loss` gets the step's `key` if it asks.
        redraw: Optionally, from a key and the module's own initial weights to those to start from.

    Examples:
        >>> import compjax, jax
        >>> corpus = compjax.datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> episode, key = compjax.Episode(corpus.train, corpus.test), jax.random.key(0)
        >>> learner = compjax.meta.FlaxLearner(compjax.meta.MetaSeq2Seq(*corpus.sizes, width=8))
        >>> params = jax.eval_shape(learner.init, key, episode)
        >>> jax.eval_shape(learner.loss, key, params, episode).shape
        ()
    """

    module: nn.Module
    redraw: Callable[[PRNGKeyArray, PyTree], PyTree] | None = None

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """The module's `params`, with any batch statistics as their entry `batch_stats`."""
        named = self._asked_key(key)
        _, variables = flax_modules.initialize(self.module, key, episode, method="loss", **named)
        params, batch_stats = flax_modules.split_variables("learner", variables)
        params = self.redraw(key, params) if self.redraw else params
        return {**params, BATCH_STATS: batch_stats} if batch_stats else params

    def loss(
        self, key: PRNGKeyArray, params: PyTree, episode: Episode
    ) -> Float[Array, ""] | tuple[Float[Array, ""], PyTree]:
        """The module's `loss` in training, and its new batch statistics if it has any."""
        loss, batch_stats = flax_modules.call_in_training(
            self.module, _variables(params), key, episode, method="loss", **self._asked_key(key)
        )
        return (loss, batch_stats) if has_batch_stats(params) else loss

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """For each token of the queries' targets, given those before it. Dropout is off."""
        return flax_modules.call_in_evaluation(self.module, _variables(params), episode)

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """The module's `predict`. Dropout is off."""
        return flax_modules.call_in_evaluation(
            self.module, _variables(params), support, commands, limit, method="predict"
        )

    def with_attributes(self, attributes: Mapping[str, Any]) -> Self:
        """With these attributes of the module replaced. They may be traced."""
        return dataclasses.replace(self, module=self.module.clone(**attributes))

    def _asked_key(self, key: PRNGKeyArray) -> dict[str, PRNGKeyArray]:
        loss = flax_modules.definition(self.module).loss
        return {"key": key} if "key" in inspect.signature(loss).parameters else {}


def _variables(params: PyTree) -> dict[str, PyTree]:
    batch_stats = {BATCH_STATS: params[BATCH_STATS]} if has_batch_stats(params) else {}
    return {"params": trainable(params), **batch_stats}


def with_attributes(learner: Any, attributes: Mapping[str, Any]) -> Learner:
    """Hands a learner the attributes that an experiment holds as leaves, if there are any."""
    return learner.with_attributes(attributes) if attributes else learner


def as_learner(learner: Any) -> Learner:
    """Wraps a Flax module as a learner, and refuses an object that lacks a learner's methods."""
    is_module = isinstance(learner, nn.Module)
    if not is_module and any(x.__module__.startswith("flax.nnx") for x in type(learner).__mro__):
        raise InputError(
            "The learner is an NNX module. Give its class as "
            f"`nnx.bridge.to_linen({type(learner).__name__}, *arguments)`."
        )
    definition = flax_modules.definition(learner) if isinstance(learner, nn.Module) else learner
    for name in ("loss", "predict") if is_module else ("init", "loss", "predict"):
        if not hasattr(definition, name):
            raise InputError(f"The learner has no method `{name}`.")
    return FlaxLearner(learner) if isinstance(learner, nn.Module) else learner
