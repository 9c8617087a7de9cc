"""The settings and defaults of `align` and `fit`.

Both learners infer from the support what each word means, and then translate by copying those
meanings. They differ only in how they infer them. Read `lexicon.py` first, and then `model.py`,
`translator.py`, and `align.py` or `fit.py`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from compjax.errors import InputError
from compjax.meta.learners.spec import (
    Arrays,
    LearnerSpec,
    QuickEpisodes,
    SharedSettings,
    vocabulary_sizes,
)
from compjax.settings import setting

MAX_LEXICON = 10_000_000  # words times tokens, which takes 40 MB for each copy of that table
MAX_COMMAND_TABLE = 500_000  # the longest command times tokens, which decoding holds for each query


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlignSettings(SharedSettings):
    """The settings of `align`, which `fit` has too."""

    role_size: int = setting(
        16,
        "the size of a word's role, the vector that says how it acts on other words",
        at_least=1,
        at_most=1_024,
    )
    role_penalty: float = setting(0.1, "the weight of the penalty on the norms of the words' roles")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings(AlignSettings):
    """The settings of `fit`."""

    fit_steps: int = setting(
        2, "the gradient steps that fit the words' roles to a support", at_most=1_000
    )
    fit_rate: float = setting(30.0, "the largest learning rate when fitting roles to a support")


class AlignSpec(LearnerSpec):
    """Our learner that aligns the words of the support with its tokens."""

    name = "align"
    settings: ClassVar[type[AlignSettings]] = AlignSettings
    quick_episodes = QuickEpisodes(usual=3_000, hard_rows=6_000, found_groups=3_000)
    defaults: ClassVar[Mapping[str, Any]] = {"clip_norm": 1.0, "dropout": 0}

    def check_data(self, corpus: Any) -> None:
        words, tokens = len(corpus.command_vocabulary), len(corpus.target_vocabulary)
        longest = max(half.commands.tokens.shape[1] for half in (corpus.train, corpus.test)) - 1
        for what, count, limit in [
            ("the number of different command words", words, MAX_LEXICON),
            ("the length of the longest command", longest, MAX_COMMAND_TABLE),
        ]:
            if count * tokens > limit:
                raise InputError(
                    f"The data is too large for --learner {self.name}: {what} ({count:,}) times "
                    f"the number of different target tokens ({tokens:,}) must not exceed {limit:,}."
                )

    def make(self, config: Any, vocabularies: Any, kernels: Any, arrays: Arrays) -> Any:
        from compjax.meta.learners.base import FlaxLearner
        from compjax.meta.learners.copying.initialization import redraw

        sizes = *vocabulary_sizes(vocabularies), config.width, config.layers, config.role_size
        module = self._module(config, *sizes, support_loss=config.support_loss, kernels=kernels)
        return FlaxLearner(module, redraw)

    def leaves(self, config: Any, arrays: Arrays) -> dict[str, Any]:
        return {"role_penalty": config.role_penalty}

    def _module(self, config: Any, *sizes: Any, **attributes: Any) -> Any:
        from compjax.meta.learners.copying.align import AlignAndCopy

        return AlignAndCopy(*sizes, **attributes)


class FitSpec(AlignSpec):
    """Our learner that fits the words' roles to the support by gradient descent."""

    name = "fit"
    settings = FitSettings
    defaults: ClassVar[Mapping[str, Any]] = {**AlignSpec.defaults, "support_loss": False}

    def leaves(self, config: Any, arrays: Arrays) -> dict[str, Any]:
        return super().leaves(config, arrays) | {"fit_rate": config.fit_rate}

    def _module(self, config: Any, *sizes: Any, **attributes: Any) -> Any:
        from compjax.meta.learners.copying.fit import FitLatent

        return FitLatent(*sizes, **attributes).clone(fit_steps=config.fit_steps)
