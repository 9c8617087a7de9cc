"""The settings and defaults of the learner `pretrained`, which fine-tunes T5 or Flan-T5.

`learner.py` connects the model to a run's words, `line_groups.py` packs the training lines, and
`preparing.py` loads the model and records which one it was.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from compjax.errors import InputError
from compjax.meta.learners.spec import ONE_TASK, Arrays, LearnerSpec, Preparation, QuickEpisodes
from compjax.settings import Settings, setting

TRAINING = {
    "dropout": 0.1,
    "learning_rate": 1e-3,
    "decay_after": 0.75,
    "clip_norm": 1.0,
    "query_size": 16,
    "support_size": 1,
    "support_loss": False,
}
"""The defaults for fine-tuning, under any preset. The model never sees the support."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """The settings that choose a pretrained model, and the part of it that is trained."""

    model: str | None = setting(
        None,
        "a pretrained T5 or Flan-T5 to fine-tune: a name on the Hugging Face hub, such as "
        "google-t5/t5-small, or a folder",
        path=True,
    )
    lora: int | None = setting(
        None,
        "freeze the pretrained model, and train only low-rank adapters of this rank",
        at_least=1,
        at_most=1_024,
    )


class PretrainedSpec(LearnerSpec):
    """The baseline that fine-tunes a pretrained encoder-decoder on one task."""

    name = "pretrained"
    settings = ModelSettings
    quick_episodes = QuickEpisodes(usual=3_000, hard_rows=3_000, found_groups=3_000)
    defaults: ClassVar[Mapping[str, Any]] = {"memory": False, **ONE_TASK, **TRAINING}
    has_one_task_only = True
    stored_arrays = ("model",)

    def reads(self, name: str) -> bool:
        return name in ("dropout", "memory") or super().reads(name)

    def check(self, config: Any) -> None:
        if not config.model:
            raise InputError(
                "--learner pretrained needs a model, such as --model google-t5/t5-small."
            )

    def prepare(
        self, config: Any, lines: Any, own_count: int, earlier: Mapping[str, Any] | None
    ) -> Preparation:
        from compjax.meta.learners.fine_tuning.preparing import prepare

        return prepare(config, lines, own_count, earlier)

    def make(self, config: Any, vocabularies: Any, kernels: Any, arrays: Arrays) -> Any:
        from compjax.meta.learners.fine_tuning.learner import T5Learner
        from compjax.meta.learners.fine_tuning.preparing import stored_model

        model, _, tokenizer, *_ = stored_model(config, arrays)
        words, tokens = vocabularies
        return T5Learner(model, tokenizer, words, tokens, config.lora, config.dropout, kernels)

    def leaves(self, config: Any, arrays: Arrays) -> dict[str, Any]:
        from compjax.meta.learners.fine_tuning.preparing import stored_model

        return {"weights": stored_model(config, arrays).weights}

    def for_lines(self, learner: Any, words: Any, commands: Any, targets: Any) -> Any:
        return learner.for_lines(words, commands, targets)

    def for_training(self, learner: Any, train: Any, batch_size: int) -> tuple[Any, Any]:
        return learner.for_training(train, batch_size)

    def notes(self, config: Any, arrays: Arrays) -> list[str]:
        from compjax.meta.learners.fine_tuning.preparing import notes

        return notes(config, arrays)
