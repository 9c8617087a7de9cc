"""A task as a glossary: what each word does in a command, and which token it means."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.data.pairs import END
from compjax.meta.corpus import Examples, Sequences

NOTHING = END
"""The column of `Glossary.meanings` for a word that stands for no token."""

CLAIM = 0.07  # nats per example for meaning anything, so that no word claims what all targets hold
GAIN = 10.0  # a word's own entries learn this much faster than the weights that all words share
_DOUBT = 0.01  # the share of a usual meaning that is spread evenly, so that a support can win
_DISCOUNT = 0.97


class Glossary(NamedTuple):
    roles: Float[Array, "words role"]
    meanings: Float[Array, "words tokens"]  # one-hot, but the usual ones are distributions

    @property
    def copied(self) -> Float[Array, "words tokens"]:
        """The meanings that are tokens."""
        return self.meanings.at[:, NOTHING].set(0)

    def match(
        self, examples: Examples
    ) -> tuple[Float[Array, "batch time tokens"], Float[Array, "batch time steps"]]:
        """For each word of each command: its token, if it has one, and where the target has it."""
        copied = self.copied[examples.commands.tokens]
        return copied, jnp.take_along_axis(copied, examples.targets.tokens[:, None], axis=2)


def init(key: PRNGKeyArray, words: int, tokens: int, role_size: int) -> PyTree:
    roles = jax.random.normal(key, (words, role_size)) / GAIN
    return {"roles": roles, "meanings": jnp.zeros((words, tokens))}


def usual(params: PyTree) -> Glossary:
    """What training has shown of each word, and all that is known of one that a support lacks."""
    meanings = jax.nn.softmax(GAIN * lax.stop_gradient(params["meanings"]))
    return Glossary(GAIN * params["roles"], (1 - _DOUBT) * meanings + _DOUBT / meanings.shape[1])


def decide(scores: Float[Array, "words tokens"]) -> Float[Array, "words tokens"]:
    """Each word's best meaning, one-hot, and none for the end of a command.

    A word that always brings two tokens must mean one, so that the other is generated.
    """
    return jax.nn.one_hot(scores.argmax(axis=1).at[END].set(NOTHING), scores.shape[1])


def remembering(params: PyTree, found: Glossary, support: Examples) -> Float[Array, ""]:
    """Zero, with a gradient that moves the usual meanings toward those found in this support."""
    words = support.commands.tokens
    held = jax.nn.log_softmax(GAIN * params["meanings"][words])
    gap = -(found.meanings[words] * held).sum(axis=2).mean(where=words != END)
    return gap - lax.stop_gradient(gap)


def role_cost(glossary: Glossary, examples: Examples) -> Float[Array, ""]:
    """The lengths of these commands' roles, per target token.

    Lengths are not squared, so a word's role stays at zero until some example needs it to differ.
    Words that mean nothing have only their roles to be known by, and pay little.
    """
    lengths = jnp.sqrt(jnp.square(glossary.roles).sum(axis=1) + 1e-4)
    costs = lengths * (1 - _DISCOUNT * glossary.meanings[:, NOTHING])
    words = examples.commands.tokens
    return costs[words].sum(where=words != END) / examples.targets.lengths.sum()


def presence(sequences: Sequences, size: int) -> Float[Array, "examples size"]:
    """1 where a sequence holds a word."""
    rows = jnp.arange(len(sequences.tokens))[:, None]
    return jnp.zeros((len(rows), size)).at[rows, sequences.tokens].set(1).at[:, END].set(0)


def by_chance(tokens: Float[Array, "examples tokens"]) -> Float[Array, "1 tokens"]:
    """How likely an example is to hold each token, whatever its command."""
    return (tokens.sum(axis=0, keepdims=True) + 0.5) / (len(tokens) + 1)
