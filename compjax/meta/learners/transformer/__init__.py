"""The settings and defaults of the Transformer baseline."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from compjax.config import no_effect
from compjax.errors import InputError
from compjax.meta.learners.spec import (
    Arrays,
    CopySettings,
    LearnerSpec,
    Preparation,
    QuickEpisodes,
    check_copy,
    check_lines_to_copy,
    matching_target_ids,
    vocabulary_sizes,
)
from compjax.settings import Role, setting

Blocks = Literal["rotary", "csordas"]
Embeddings = Literal["normal", "small", "xavier"]

# These are the defaults for ordinary supervised learning. `quick` was chosen on words that we made
# rare in COGS's training set, and `paper` is the recipe of Csordás, Irie and Schmidhuber 2021.
_SUPERVISED: dict[str, dict[str, Any]] = {
    "quick": {
        "width": 64,
        "learning_rate": 2e-3,
        "embeddings": "small",
        "embedding_rate": 100.0,
        "tied_output": True,
    },
    "paper": {
        "width": 512,
        "blocks": "csordas",
        "embeddings": "xavier",
        "tied_output": True,
        "learning_rate": 1e-4,
        "decay_after": 1.0,
        "episodes": 50_000,
        "query_size": 128,
        "support_loss": False,
    },
}
# A rare word is learned only when one of its lines is drawn. So `quick` trains until it has drawn
# the rarest word this often, as long as that takes no more than the most episodes.
_DRAWS, _MOST_EPISODES = 32, 25_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerSettings(CopySettings):
    """The settings of `transformer`."""

    heads: int = setting(4, "the number of attention heads", at_least=1, at_most=256)
    shared_layers: bool = setting(False, "use one set of weights for all layers of a stack")
    blocks: Blocks = setting(
        "rotary",
        "the design of the layers: rotary has pre-norm and rotary positions, and csordas is the "
        "relative Transformer of Csordás, Irie and Schmidhuber 2021",
    )
    embeddings: Embeddings = setting(
        "normal",
        "the initial embeddings: normal has the standard deviation 1, small has 0.3, and xavier is "
        "Xavier's uniform distribution",
    )
    embedding_rate: float = setting(
        1.0, "how many times faster than other weights Adam moves the embeddings", at_least=1e-3
    )
    tied_output: bool = setting(False, "use the target embeddings as the output layer's weights")
    shared_embeddings: bool = setting(
        False,
        "use one embedding for a word of the commands and the same token of the targets "
        "(default: on at --preset quick, for training on one task)",
    )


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

    def defaults_for(self, given: Mapping[str, Any], is_supervised: bool) -> Mapping[str, Any]:
        return _SUPERVISED[given["preset"]] if is_supervised else {}

    def prepare(
        self, config: Any, lines: Any, own_count: int, earlier: Mapping[str, Any] | None
    ) -> Preparation:
        check_lines_to_copy(config, lines)
        words, tokens = ({x for line in lines for x in line[side]} for side in (0, 1))
        can_share = not words.isdisjoint(tokens)
        if config.shared_embeddings and not can_share:
            applies_to = "data in which some words of the commands are also tokens of the targets"
            raise InputError(no_effect("shared_embeddings", applies_to))
        if config.memory or config.preset != "quick":
            return Preparation(lines)
        batch = config.query_size + config.support_size * config.support_loss
        rarest = min(Counter(word for command, _ in lines for word in set(command)).values())
        needed = 1_000 * math.ceil(_DRAWS * len(lines) / rarest / batch / 1_000)
        episodes = max(config.episodes, min(needed, _MOST_EPISODES))
        return Preparation(lines, defaults={"episodes": episodes, "shared_embeddings": can_share})

    def check(self, config: TransformerSettings) -> None:
        check_copy(config)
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
        if values.pop("shared_embeddings"):
            values["shared_ids"] = matching_target_ids(vocabularies)
        if values.pop("copy"):
            values["copy_ids"] = matching_target_ids(vocabularies)
        return FlaxLearner(Transformer(*vocabulary_sizes(vocabularies), **values, kernels=kernels))
