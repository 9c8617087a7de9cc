"""`compjax episodes`: the episodes that a seed trains on, as text."""

import json
from collections.abc import Iterator

import jax
import numpy as np

from compjax.data.pairs import decode, scan_line
from compjax.runs.loop import seed_key
from compjax.sampler import EpisodeSampler
from compjax.training import stream

_BATCH = 100


def lines(sampler: EpisodeSampler, seed: int, count: int, as_json: bool) -> Iterator[str]:
    @jax.jit
    def draw(sampler: EpisodeSampler, steps: np.ndarray) -> object:
        key = seed_key(seed)
        return jax.vmap(lambda step: sampler(stream(key, "episodes", step)))(steps)

    for start in range(0, count, _BATCH):
        drawn = jax.device_get(draw(sampler, start + np.arange(_BATCH)))
        for index in range(min(_BATCH, count - start)):
            episode = {
                name: [
                    {
                        "command": decode(command, sampler.command_vocabulary),
                        "target": decode(target, sampler.target_vocabulary),
                    }
                    for command, target in zip(
                        *(side.tokens[index].tolist() for side in half), strict=True
                    )
                ]
                for name, half in drawn._asdict().items()
            }
            if as_json:
                yield json.dumps(episode, ensure_ascii=False) + "\n"
                continue
            for name, half in episode.items():
                yield f"*{name.upper()}*\n"
                yield from (scan_line(**pair) for pair in half)
            yield "\n"
