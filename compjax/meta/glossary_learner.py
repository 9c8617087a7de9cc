"""What the learners share that infer a glossary from the support, and translate with it."""

import abc
import dataclasses
from typing import ClassVar

from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.meta import glossary, layers
from compjax.meta.corpus import Examples, Sequences
from compjax.meta.episodes import Episode
from compjax.meta.glossary import Glossary
from compjax.meta.train import Prediction
from compjax.meta.translator import Translator


@dataclasses.dataclass(frozen=True)
class GlossaryLearner(abc.ABC):
    """Its parameters hold at least the `translator`'s, and the `usual` glossary's."""

    command_vocabulary: int
    translator: Translator
    role_penalty: float
    support_loss: bool

    correction_cost: ClassVar[float] = 0.0  # as a multiple of what a usual role costs

    @abc.abstractmethod
    def infer(self, params: PyTree, usual: Glossary, support: Examples) -> Glossary:
        """The task's meanings, and as roles what the task adds to the usual ones."""

    def _adapt(self, params: PyTree, support: Examples) -> tuple[Glossary, Array, Array]:
        """The task's glossary, and the usual roles and the corrections that add up to its own."""
        usual = glossary.usual(params["usual"])
        inferred = self.infer(params, usual, support)
        return inferred._replace(roles=usual.roles + inferred.roles), usual.roles, inferred.roles

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        found, usual, corrections = self._adapt(params, episode.support)
        asked = layers.joined(*episode) if self.support_loss else episode.queries
        cost = glossary.role_cost(found._replace(roles=usual), asked)
        cost += self.correction_cost * glossary.role_cost(found._replace(roles=corrections), asked)
        surprise = self.translator.surprise(key, params["translator"], found, asked)
        remembering = glossary.remembering(params["usual"], found, episode.support)
        return surprise + self.role_penalty * cost + remembering

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        found, *_ = self._adapt(params, support)
        return self.translator.decode(params["translator"], found, commands, limit)
