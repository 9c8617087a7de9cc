"""The settings and defaults of the meta paper's LSTM, with its memory and without."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from compjax.meta.learners.spec import (
    ONE_TASK,
    Arrays,
    CopySettings,
    EncoderDecoderSettings,
    LearnerSpec,
    Preparation,
    QuickEpisodes,
    check_copy,
    check_lines_to_copy,
    matching_target_ids,
    vocabulary_sizes,
)
from compjax.settings import Role, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Seq2SeqSettings(EncoderDecoderSettings):
    """The settings of `meta-seq2seq`."""

    attention: bool = setting(True, "let the decoder attend to every word of the command")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopyingSeq2SeqSettings(Seq2SeqSettings, CopySettings):
    """The settings of `seq2seq`, which are those of the paper's LSTM and `copy`."""


class MetaSeq2SeqSpec(LearnerSpec):
    """The meta paper's learner, which reads the support through a key-value memory."""

    name = "meta-seq2seq"
    settings: ClassVar[type[Seq2SeqSettings]] = Seq2SeqSettings
    # A small model needs longer to fit tasks that permute more than the verbs.
    quick_episodes = QuickEpisodes(usual=7_000, hard_rows=20_000, found_groups=20_000)
    # The paper gives neither its batch size nor its length of training. We chose these by
    # training accuracy.
    row_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        row: {"tasks_per_step": 4, "episodes": 160_000} for row in "I56"
    }

    def make(self, config: Seq2SeqSettings, vocabularies: Any, kernels: Any, arrays: Arrays) -> Any:
        from compjax.meta.learners.base import FlaxLearner
        from compjax.meta.learners.seq2seq.model import MetaSeq2Seq

        values = {name: getattr(config, name) for name in self.settings.names(*Role)}
        if values.pop("copy", False):
            values["copy_ids"] = matching_target_ids(vocabularies)
        return FlaxLearner(MetaSeq2Seq(*vocabulary_sizes(vocabularies), **values, kernels=kernels))


class Seq2SeqSpec(MetaSeq2SeqSpec):
    """The baseline: the same LSTM with no memory, trained on one task."""

    name = "seq2seq"
    settings = CopyingSeq2SeqSettings
    defaults: ClassVar[Mapping[str, Any]] = {"memory": False, **ONE_TASK}
    row_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def check(self, config: Any) -> None:
        check_copy(config)

    def prepare(
        self, config: Any, lines: Any, own_count: int, earlier: Mapping[str, Any] | None
    ) -> Preparation:
        check_lines_to_copy(config, lines)
        return Preparation(lines)
