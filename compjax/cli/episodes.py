"""`compjax episodes`: the meta method's training episodes as text, for use with other models."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from compjax.meta.config import meta_config
from compjax.settings import Role, Settings, setting, take

_BATCH = 100  # This many episodes are drawn at a time.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpisodeOptions(Settings):
    """The flags of `compjax episodes` that are not settings of the meta method."""

    episodes: int = setting(10, "the number of episodes to print", at_least=1)
    seed: int = setting(0, "print the episodes that this seed trains on")
    json: bool = setting(False, "print one JSON object per episode")


def run(flags: dict[str, Any]) -> Iterator[str]:
    """Checks the flags and reads the data at once, then returns the lines to print lazily."""
    options = EpisodeOptions(**take(flags, EpisodeOptions.names(*Role)))
    config = meta_config(**flags)
    from compjax.meta.sampler import episode_sampler

    return _lines(episode_sampler(config), options)


def _lines(sampler: Any, options: EpisodeOptions) -> Iterator[str]:
    import jax
    import numpy as np

    from compjax.datasets.text.pairs import decode, scan_line
    from compjax.keys import seed_key, stream

    @jax.jit
    def draw(sampler: Any, steps: np.ndarray) -> Any:
        """Draws episodes from the same keys as training does."""
        key = seed_key(options.seed)
        return jax.vmap(lambda step: sampler(stream(key, "episodes", step)))(steps)

    def as_text(examples: Any, index: int) -> list[dict[str, str]]:
        commands, targets = (side.tokens[index].tolist() for side in examples)
        return [
            {
                "command": decode(command, sampler.command_vocabulary),
                "target": decode(target, sampler.target_vocabulary),
            }
            for command, target in zip(commands, targets, strict=True)
        ]

    for start in range(0, options.episodes, _BATCH):
        drawn = jax.device_get(draw(sampler, start + np.arange(_BATCH)))
        for index in range(min(_BATCH, options.episodes - start)):
            episode = {name: as_text(examples, index) for name, examples in drawn._asdict().items()}
            if options.json:
                yield json.dumps(episode, ensure_ascii=False) + "\n"
                continue
            for name, pairs in episode.items():
                yield f"*{name.upper()}*\n"
                yield from (scan_line(**pair) for pair in pairs)
            yield "\n"
