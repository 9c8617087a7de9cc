"""A task as a lexicon: what each word does in a command, and which token it means.

The constants were chosen on validation splits of SCAN's training lines.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END

NOTHING = END
"""The column of `Lexicon.meanings` for a word that stands for no token."""

MEANING_COST = 0.07  # in log-probability per example, so that no word means what all targets hold
GAIN = 10.0  # a word's own entries learn this much faster than the weights that all words share
ALMOST_ONE = 0.999  # keeps log(1 - p) finite where a meaning is certain
_SMOOTHING = 0.01  # the share of a prior meaning that is spread evenly, so that a support can win
_DISCOUNT = 0.97  # on the cost of a role, for a word that means no token

Meanings = Float[Array, "words tokens"]


class Lexicon(NamedTuple):
    roles: Float[Array, "words role"]
    meanings: Meanings  # distributions in the prior, and one-hot in a posterior

    @property
    def copied(self) -> Meanings:
        """The meanings that are tokens."""
        return self.meanings.at[:, NOTHING].set(0)

    def match(
        self, examples: Examples
    ) -> tuple[Float[Array, "batch time tokens"], Float[Array, "batch time steps"]]:
        """For each word of each command: its token, if it has one, and where the target has it."""
        copied = self.copied[examples.commands.tokens]
        return copied, jnp.take_along_axis(copied, examples.targets.tokens[:, None], axis=2)


def init_roles(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    return jax.random.normal(key, shape) / GAIN


class Prior(nn.Module):
    """What training has shown of each word, and all that is known of one that a support lacks."""

    words: int
    tokens: int
    role_size: int

    def setup(self) -> None:
        self.roles = self.param("roles", init_roles, (self.words, self.role_size))
        self.meanings = self.param("meanings", nn.initializers.zeros, (self.words, self.tokens))

    def __call__(self) -> Lexicon:
        meanings = jax.nn.softmax(GAIN * lax.stop_gradient(self.meanings))
        return Lexicon(GAIN * self.roles, (1 - _SMOOTHING) * meanings + _SMOOTHING / self.tokens)

    def follow(self, posterior: Lexicon, support: Examples) -> Float[Array, ""]:
        """Zero, with a gradient that moves the prior meanings toward this support's."""
        words = support.commands.tokens
        log_prior = jax.nn.log_softmax(GAIN * self.meanings[words])
        nll = -(posterior.meanings[words] * log_prior).sum(axis=2).mean(where=words != END)
        return nll - lax.stop_gradient(nll)


def most_likely(scores: Meanings) -> Meanings:
    """Each word's best meaning, one-hot, and none for the end of a command.

    A word that always brings two tokens must mean one, so that the other is generated.
    """
    return jax.nn.one_hot(scores.argmax(axis=1).at[END].set(NOTHING), scores.shape[1])


def role_cost(
    roles: Float[Array, "words role"], meanings: Meanings, examples: Examples
) -> Float[Array, ""]:
    """The lengths of these commands' roles, per target token.

    Lengths are not squared, so a word's role stays at zero until some example needs it to differ.
    Words that mean nothing have only their roles to be known by, and pay little.
    """
    lengths = jnp.sqrt(jnp.square(roles).sum(axis=1) + 1e-4)
    costs = lengths * (1 - _DISCOUNT * meanings[:, NOTHING])
    words = examples.commands.tokens
    return costs[words].sum(where=words != END) / examples.targets.lengths.sum()


def bags_of_words(sequences: Sequences, size: int) -> Float[Array, "examples {size}"]:
    """1 where a sequence holds a word."""
    rows = jnp.arange(len(sequences.tokens))[:, None]
    return jnp.zeros((len(rows), size)).at[rows, sequences.tokens].set(1).at[:, END].set(0)


def base_rates(tokens: Float[Array, "examples tokens"]) -> Float[Array, "1 tokens"]:
    """How likely an example is to hold each token, whatever its command, under Jeffreys' prior."""
    return (tokens.sum(axis=0, keepdims=True) + 0.5) / (len(tokens) + 1)
