"""The settings and defaults of the Transformer baseline."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from compjax.errors import InputError
from compjax.meta.learners.spec import (
    Arrays,
    EncoderDecoderSettings,
    LearnerSpec,
    QuickEpisodes,
    vocabulary_sizes,
)
from compjax.settings import Role, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerSettings(EncoderDecoderSettings):
    """The settings of `transformer`."""

    heads: int = setting(4, "the number of attention heads", at_least=1, at_most=256)
    shared_layers: bool = setting(False, "use one set of weights for all layers of a stack")


class TransformerSpec(LearnerSpec):
    """An encoder-decoder Transformer. Given a family of tasks, it reads the support in context."""

    name = "transformer"
    settings = TransformerSettings
    quick_episodes = QuickEpisodes(usual=7_000, hard_rows=20_000, found_groups=20_000)
    defaults: ClassVar[Mapping[str, Any]] = {
        "width": 128,
        "layers": 2,
        "dropout": 0.1,
        "learning_rate": 1e-3,
        "decay_after": 0.75,
        "clip_norm": 1.0,
    }
    is_baseline = True

    def check(self, config: TransformerSettings) -> None:
        if config.width % (2 * config.heads):
            raise InputError(
                f"--width must be a multiple of twice --heads, which is {2 * config.heads}."
            )

    def unused(self, config: TransformerSettings) -> dict[str, str]:
        return {} if config.layers > 1 else {"shared_layers": "a Transformer with several --layers"}

    def make(
        self, config: TransformerSettings, vocabularies: Any, kernels: Any, arrays: Arrays
    ) -> Any:
        from compjax.meta.learners.base import FlaxLearner
        from compjax.meta.learners.transformer.model import Transformer

        values = {name: getattr(config, name) for name in self.settings.names(*Role)}
        return FlaxLearner(Transformer(*vocabulary_sizes(vocabularies), **values, kernels=kernels))
