"""The base class of `align` and `fit`, which infer a lexicon and then translate with it.

A lexicon gives each word a meaning, which is a target token or nothing, and a role, which is a
vector that says how the word acts on others. For each episode, a learner takes three steps:

1. It starts from a learned prior lexicon (`lexicon.py`).
2. It reads the episode's solved examples, the support. From them it decides each word's meaning and
   corrects each word's role (`align.py` or `fit.py`). The result is the posterior lexicon.
3. It translates the queries with a network that sees the posterior lexicon, but never the identity
   of a word (`translator.py`).

Training adds noise to the roles and penalizes their norms. Words that behave alike therefore end up
with the same role, and whatever the translator learns about one of them holds for all.
"""

from typing import ClassVar

import chex
import flax.linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.experiment import Scalar
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.copying.lexicon import Meanings, Prior, Roles, TaskLexicon, role_cost
from compjax.meta.learners.copying.translator import Translator
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels


class CopyingLearner(nn.Module):
    """A prior lexicon and a translator. A subclass defines `infer`, which reads the support.

    `AlignAndCopy` documents the attributes.
    """

    command_vocabulary: int
    target_vocabulary: int
    width: int = 64
    layers: int = 1
    role_size: int = 16
    role_penalty: Scalar = 0.1
    support_loss: bool = True
    kernels: Kernels = "auto"

    # The penalty on a correction to a role is this multiple of the penalty on a prior role.
    correction_cost: ClassVar[float] = 0.0

    def setup(self) -> None:
        words, tokens = self.command_vocabulary, self.target_vocabulary
        self.prior = Prior(words, tokens, self.role_size, name="usual")  # Checkpoints use the name.
        self.translator = Translator(tokens, self.role_size, self.width, self.layers, self.kernels)

    def infer(self, prior: TaskLexicon, support: Examples) -> tuple[Meanings, Roles]:
        """Returns the one-hot meaning of each word, and the correction to add to its prior role."""
        raise NotImplementedError

    def posterior(self, support: Examples) -> TaskLexicon:
        """Returns the lexicon that the learner infers from this support.

        Its `roles` have the shape `(words, role_size)`, and its one-hot `meanings` have the shape
        `(words, tokens)`.
        """
        chex.assert_rank([support.commands.tokens, support.targets.tokens], 2)
        prior = self.prior()
        meanings, corrections = self.infer(prior, support)
        return TaskLexicon(prior.roles + corrections, meanings)

    def __call__(self, episode: Episode) -> Float[Array, "batch time tokens"]:
        """Returns the log-probabilities of the queries' targets under teacher forcing."""
        return self.translator(self.posterior(episode.support), episode.queries)

    def loss(self, episode: Episode, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Returns the translator's loss plus the penalty on the roles.

        If a key is given, standard normal noise is added to the roles.
        """
        support, queries = episode
        examples = support.followed_by(queries) if self.support_loss else queries
        prior = self.prior()
        meanings, corrections = self.infer(prior, support)
        posterior = TaskLexicon(prior.roles + corrections, meanings)
        cost = role_cost(prior.roles, meanings, examples)
        if self.correction_cost:
            cost += self.correction_cost * role_cost(corrections, meanings, examples)
        loss = self.translator.loss(posterior, examples, key) + self.role_penalty * cost
        return loss + self.prior.meaning_loss(posterior, support)

    def predict(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Decodes up to `limit` tokens for each command, greedily."""
        return self.translator.predict(self.posterior(support), commands, limit)
