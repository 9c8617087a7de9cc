"""The lexicon, which is all that the learners `align` and `fit` know about the words of a task.

It gives each command word two things:

- Its *meaning* is the one target token that the word stands for, or nothing. In SCAN, `jump` means
  `I_JUMP`, and `twice` means nothing.
- Its *role* is a learned vector that says how the word acts on the others. The role of `twice` says
  that the phrase before it is repeated. All verbs act alike, and so can share the role zero.

The *prior* lexicon is learned over all training episodes. A learner combines it with the solved
examples of one episode (the support) to get the *posterior* lexicon of that episode's task.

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
"""The column of `TaskLexicon.meanings` for a word that stands for no token."""

# A word pays this much log-probability in each example for meaning a token rather than nothing.
# Otherwise a word such as `twice` could claim a token that happens to be in every target.
MEANING_COST = 0.07
# The prior's parameters are multiplied by this gain. Under Adam, they then learn this much faster
# than the network weights that all words share.
PRIOR_GAIN = 10.0
ALMOST_ONE = 0.999  # This factor on p keeps log(1 - p) finite when a meaning is certain.
_SMOOTHING = 0.01  # This share of each prior meaning is uniform, so a support can overrule it.
_DISCOUNT = 0.97  # A word that means nothing is spared this share of the penalty on its role.

Meanings = Float[Array, "words tokens"]
Roles = Float[Array, "words role"]


class TaskLexicon(NamedTuple):
    """The role and the meaning of every word in the command vocabulary."""

    roles: Roles
    meanings: Meanings  # Each row is a distribution in the prior, and is one-hot in a posterior.

    @property
    def token_meanings(self) -> Meanings:
        """The meanings, with a row of zeros for each word that means nothing."""
        return self.meanings.at[:, NOTHING].set(0)

    def match(
        self, examples: Examples
    ) -> tuple[Float[Array, "batch time tokens"], Float[Array, "batch time steps"]]:
        """Looks up the words of each command, and finds their meanings in its target.

        Returns:
            The one-hot token of each word, which is all zeros if the word means nothing; and a
            matrix that is 1 at `[example, t, i]` if word `t` means token `i` of the target.
        """
        word_tokens = self.token_meanings[examples.commands.tokens]
        matches = jnp.take_along_axis(word_tokens, examples.targets.tokens[:, None], axis=2)
        return word_tokens, matches


def init_roles(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Draws parameters that give standard normal roles once the gain is applied."""
    return jax.random.normal(key, shape) / PRIOR_GAIN


class Prior(nn.Module):
    """The learned prior lexicon. It alone describes a word that a support does not contain."""

    words: int
    tokens: int
    role_size: int

    def setup(self) -> None:
        self.roles = self.param("roles", init_roles, (self.words, self.role_size))
        self.meanings = self.param("meanings", nn.initializers.zeros, (self.words, self.tokens))

    def __call__(self) -> TaskLexicon:
        """Returns the prior. Its meanings have no gradient, as only `meaning_loss` trains them."""
        meanings = jax.nn.softmax(PRIOR_GAIN * lax.stop_gradient(self.meanings))
        roles = PRIOR_GAIN * self.roles
        return TaskLexicon(roles, (1 - _SMOOTHING) * meanings + _SMOOTHING / self.tokens)

    def meaning_loss(self, posterior: TaskLexicon, support: Examples) -> Float[Array, ""]:
        """Returns a term whose gradient moves the prior meanings toward those of the posterior.

        The gradient is that of their cross-entropy over the words of the support. The value is
        always zero, so the term does not show in the reported loss.
        """
        words = support.commands.tokens
        log_prior = jax.nn.log_softmax(PRIOR_GAIN * self.meanings[words])
        nll = -(posterior.meanings[words] * log_prior).sum(axis=2).mean(where=words != END)
        return nll - lax.stop_gradient(nll)


def most_likely(scores: Meanings) -> Meanings:
    """Returns the best-scoring meaning of each word, one-hot. The end of a command means nothing.

    The choice is hard rather than soft for the sake of a word that always produces two tokens. Such
    a word must settle on one of them, so that the translator learns to generate the other.
    """
    return jax.nn.one_hot(scores.argmax(axis=1).at[END].set(NOTHING), scores.shape[1])


def role_cost(roles: Roles, meanings: Meanings, examples: Examples) -> Float[Array, ""]:
    """Returns the summed norms of the roles of all words in these commands, per target token.

    The norms are not squared, as in the group lasso, so a role stays at zero until some example
    needs it to differ. A word that means nothing can act only through its role, so it pays little.
    """
    norms = jnp.sqrt(jnp.square(roles).sum(axis=1) + 1e-4)
    costs = norms * (1 - _DISCOUNT * meanings[:, NOTHING])
    words = examples.commands.tokens
    return costs[words].sum(where=words != END) / examples.targets.lengths.sum()


def bags_of_words(sequences: Sequences, size: int) -> Float[Array, "examples {size}"]:
    """Returns a matrix that is 1 where a sequence contains an id, not counting END."""
    rows = jnp.arange(len(sequences.tokens))[:, None]
    return jnp.zeros((len(rows), size)).at[rows, sequences.tokens].set(1).at[:, END].set(0)


def base_rates(has_token: Float[Array, "examples tokens"]) -> Float[Array, "1 tokens"]:
    """Estimates the probability that a target contains each token, under Jeffreys' prior."""
    return (has_token.sum(axis=0, keepdims=True) + 0.5) / (len(has_token) + 1)
