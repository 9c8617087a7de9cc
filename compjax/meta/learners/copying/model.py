"""A learner that infers a lexicon from the support, and translates with it."""

from typing import ClassVar

import chex
import flax.linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.experiment import Scalar
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.copying.lexicon import Lexicon, Meanings, Prior, role_cost
from compjax.meta.learners.copying.translator import Translator
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels

Roles = Float[Array, "words role"]


class CopyingLearner(nn.Module):
    """A subclass says how to infer a task's lexicon."""

    command_vocabulary: int
    target_vocabulary: int
    width: int = 64
    layers: int = 1
    role_size: int = 16
    role_penalty: Scalar = 0.1
    support_loss: bool = True
    kernels: Kernels = "auto"

    correction_cost: ClassVar[float] = 0.0  # as a multiple of what a prior role costs

    def setup(self) -> None:
        words, tokens = self.command_vocabulary, self.target_vocabulary
        self.prior = Prior(words, tokens, self.role_size, name="usual")
        self.translator = Translator(tokens, self.role_size, self.width, self.layers, self.kernels)

    def infer(self, prior: Lexicon, support: Examples) -> tuple[Meanings, Roles]:
        """The task's meanings, one-hot, and its corrections to the prior's roles."""
        raise NotImplementedError

    def posterior(self, support: Examples) -> Lexicon:
        """The task's `roles` `(words, role_size)` and one-hot `meanings` `(words, tokens)`."""
        chex.assert_rank([support.commands.tokens, support.targets.tokens], 2)
        prior = self.prior()
        meanings, corrections = self.infer(prior, support)
        return Lexicon(prior.roles + corrections, meanings)

    def __call__(self, episode: Episode) -> Float[Array, "batch time tokens"]:
        """The log-probabilities of each token of the queries' targets, given those before it."""
        return self.translator(self.posterior(episode.support), episode.queries)

    def loss(self, episode: Episode, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The translator's loss, and the roles' cost. A key adds unit noise to the roles."""
        support, queries = episode
        asked = support.followed_by(queries) if self.support_loss else queries
        prior = self.prior()
        meanings, corrections = self.infer(prior, support)
        posterior = Lexicon(prior.roles + corrections, meanings)
        cost = role_cost(prior.roles, meanings, asked)
        if self.correction_cost:
            cost += self.correction_cost * role_cost(corrections, meanings, asked)
        loss = self.translator.loss(posterior, asked, key) + self.role_penalty * cost
        return loss + self.prior.follow(posterior, support)

    def predict(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Greedy decoding of up to `limit` tokens."""
        return self.translator.predict(self.posterior(support), commands, limit)
