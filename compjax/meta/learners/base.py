"""The interface that every learner implements, and an adapter that gives it to a Flax module.

A learner is a model that translates commands into targets. It trains on episodes. An episode holds
a few solved examples that the learner may read (the support), and others whose targets it must
predict (the queries).
"""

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

ANSWERERS = ("nothing", "grammar", "network")
"""What may have produced an answer, if a learner's prediction has the array `answered_by`."""


class Prediction(NamedTuple):
    """A learner's answers to a batch of commands.

    Attributes:
        tokens: The token ids, of shape `(commands, limit)`. The id 0 ends and pads each answer.
        finite: Whether all scores were finite during decoding. If not, the seed counts as diverged.
        attention: Optionally, the attention that each word of each command pays to each support
            example, of shape `(commands, words, support)`.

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
    """A model that the meta method can train: a hashable object with three pure methods.

    A frozen dataclass is a good choice. The methods handle one seed. The library draws the
    episodes, runs the optimizer and scores the predictions.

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
        """Returns the initial parameters. The episode is an example of the input shapes."""
        ...

    def loss(
        self, key: PRNGKeyArray, params: PyTree, episode: Episode
    ) -> Array | tuple[Array, PyTree]:
        """Returns the scalar loss to minimize. The key is new at every step.

        If `params` has an entry `batch_stats`, the method returns a pair of the loss and the new
        value of that entry.
        """
        ...

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """Returns an answer of up to `limit` tokens for each command, given the support."""
        ...


@dataclasses.dataclass(frozen=True)
class FlaxLearner:
    """An adapter that makes a Flax module a `Learner`.

    If you pass a module as the `learner` of a run, compjax wraps it in this class for you.

    Attributes:
        module: A module with the methods `loss(episode)` and `predict(support, commands, limit)`.
            To offer `logits`, it also needs `__call__(episode)`. It may use dropout and batch
            statistics. A method with an argument `train` is told whether it is in training, and a
            `loss` with an argument `key` receives the random key of the step.
        redraw: An optional function that replaces the initial weights. It takes a key and the
            weights that Flax drew, and returns the weights to start from.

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
        """Returns the module's parameters, with any batch statistics in an entry `batch_stats`."""
        named = self._key_argument(key)
        _, variables = flax_modules.initialize(self.module, key, episode, method="loss", **named)
        params, batch_stats = flax_modules.split_variables("learner", variables)
        params = self.redraw(key, params) if self.redraw else params
        return {**params, BATCH_STATS: batch_stats} if batch_stats else params

    def loss(
        self, key: PRNGKeyArray, params: PyTree, episode: Episode
    ) -> Float[Array, ""] | tuple[Float[Array, ""], PyTree]:
        """Returns the module's loss in training mode, and its new batch statistics, if any."""
        named = self._key_argument(key)
        loss, batch_stats = flax_modules.call_in_training(
            self.module, _variables(params), key, episode, method="loss", **named
        )
        return (loss, batch_stats) if has_batch_stats(params) else loss

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """Returns the logits of the queries' targets under teacher forcing, with dropout off."""
        return flax_modules.call_in_evaluation(self.module, _variables(params), episode)

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """Calls the module's `predict`, with dropout off."""
        return flax_modules.call_in_evaluation(
            self.module, _variables(params), support, commands, limit, method="predict"
        )

    def with_attributes(self, attributes: Mapping[str, Any]) -> Self:
        """Returns a copy whose module has these attribute values, which may be traced arrays."""
        return dataclasses.replace(self, module=self.module.clone(**attributes))

    def _key_argument(self, key: PRNGKeyArray) -> dict[str, PRNGKeyArray]:
        """Returns the key as a keyword argument, if the module's `loss` accepts one."""
        loss = flax_modules.definition(self.module).loss
        return {"key": key} if "key" in inspect.signature(loss).parameters else {}


def _variables(params: PyTree) -> dict[str, PyTree]:
    """Splits a learner's parameters into the variable collections that Flax expects."""
    batch_stats = {BATCH_STATS: params[BATCH_STATS]} if has_batch_stats(params) else {}
    return {"params": trainable(params), **batch_stats}


def with_attributes(learner: Any, attributes: Mapping[str, Any]) -> Learner:
    """Returns the learner with the attribute values that its experiment holds as pytree leaves."""
    return learner.with_attributes(attributes) if attributes else learner


def as_learner(learner: Any) -> Learner:
    """Wraps a Flax module as a learner, and refuses an object that lacks a learner's methods."""
    is_module = isinstance(learner, nn.Module)
    if not is_module and any(x.__module__.startswith("flax.nnx") for x in type(learner).__mro__):
        raise InputError(
            "The learner is an NNX module, but compjax needs a Linen module. Wrap its class as "
            f"`nnx.bridge.to_linen({type(learner).__name__}, *arguments)`."
        )
    definition = flax_modules.definition(learner) if isinstance(learner, nn.Module) else learner
    for name in ("loss", "predict") if is_module else ("init", "loss", "predict"):
        if not hasattr(definition, name):
            raise InputError(f"The learner has no method `{name}`.")
    return FlaxLearner(learner) if isinstance(learner, nn.Module) else learner
