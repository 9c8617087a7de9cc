"""The table of built-in learners. It imports their settings and no JAX, so `--help` is quick."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compjax.meta.learners.copying import AlignSpec, FitSettings, FitSpec
from compjax.meta.learners.fine_tuning import ModelSettings, PretrainedSpec
from compjax.meta.learners.grammar import GrammarSettings, GrammarSpec
from compjax.meta.learners.seq2seq import MetaSeq2SeqSpec, Seq2SeqSpec
from compjax.meta.learners.spec import LearnerSpec
from compjax.meta.learners.transformer import TransformerSettings, TransformerSpec

LEARNERS: dict[str, LearnerSpec] = {
    spec.name: spec()
    for spec in (
        *(MetaSeq2SeqSpec, Seq2SeqSpec, TransformerSpec, PretrainedSpec),
        *(GrammarSpec, AlignSpec, FitSpec),
    )
}

DEFAULT = MetaSeq2SeqSpec.name
DEFAULT_FOR_ONE_TASK = Seq2SeqSpec.name  # with one task, a support has nothing to teach
BEST_WITH_SUPPORT, BEST_WITHOUT_SUPPORT = AlignSpec.name, GrammarSpec.name

_SUPPORT_SETTINGS = (
    *("row", "command_words", "target_words", "lexicon"),
    *("train_support", "test_support", "mismatched_support"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnerSettings(FitSettings, GrammarSettings, TransformerSettings, ModelSettings):
    """The settings of all learners together. A meta config inherits them."""


def readers_of(setting: str) -> list[str]:
    """Returns the names of the learners that read a setting."""
    return [name for name, spec in LEARNERS.items() if spec.reads(setting)]


def best(given: Mapping[str, Any]) -> str:
    """Returns the learner that `--learner best` stands for, given the user's other settings.

    That learner reads a support if the user asked for `memory`, or gave a setting about tasks or
    supports without turning `memory` off.
    """
    reads_support = given.get("memory", any(given.get(name) for name in _SUPPORT_SETTINGS))
    return BEST_WITH_SUPPORT if reads_support else BEST_WITHOUT_SUPPORT
