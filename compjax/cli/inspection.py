"""Commands that only meta has. JAX loads only once their flags have been checked."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

from compjax.cli import split
from compjax.errors import InputError
from compjax.meta.audit import audit
from compjax.meta.config import meta_config
from compjax.meta.learners import LEARNERS
from compjax.output_files import to_json
from compjax.report import text
from compjax.settings import Role, Settings, setting, take

FAMILY_SETTINGS = [
    *("row", "dataset", "split", "augment", "fragment_size", "train", "test", "header", "columns"),
    *("command_words", "target_words", "hold_out", "lexicon", "tokenize", "lowercase"),
]
_BATCH = 100  # episodes drawn at a time
_MOST_DIGITS = 15  # of a count that is printed in full


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions(Settings):
    json: bool = setting(False, "print the result as one JSON object")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpisodeOptions(Settings):
    episodes: int = setting(10, "how many", at_least=1)
    seed: int = setting(0, "whose")
    json: bool = setting(False, "print one JSON object per episode")


def _audit_as_text(found: Mapping[str, Any]) -> str:
    rows = [[name, f"{found[name]:.1f}%"] for name in ("commands", "targets", "pairs")]
    digits = found["tasks_log10"]
    tasks = f"{found['tasks']:,}" if digits < _MOST_DIGITS else f"about 10^{round(digits)}"
    generated = found["generated_examples"]
    added = f" and {generated:,} generated pairs" if generated else ""
    heading = (
        f"From {found['train_examples']:,} training lines{added}, {tasks} tasks can make this "
        f"share of the distinct items in {found['test_examples']:,} test lines:"
    )
    first = "The first training pair: command {command!r}, target {target!r}".format(
        **found["first_pair"]
    )
    lines = [first, heading, text.table(rows), split.difficulty_as_text(found)]
    return "\n".join([*lines, *found["notes"]]) + "\n"


def run_audit(flags: dict[str, Any]) -> str:
    show = to_json if flags.pop("json", False) else _audit_as_text
    return show(audit(meta_config(**flags)))


def run_episodes(flags: dict[str, Any]) -> Iterator[str]:
    names = EpisodeOptions.names(*Role)
    options = EpisodeOptions(**take(flags, names))
    config = meta_config(**flags)
    from compjax.meta.sampler import episode_sampler

    return _episode_lines(episode_sampler(config), options)


def _episode_lines(sampler: Any, options: EpisodeOptions) -> Iterator[str]:
    import jax
    import numpy as np

    from compjax.datasets.text.pairs import decode, scan_line
    from compjax.keys import seed_key, stream

    @jax.jit
    def draw(sampler: Any, steps: np.ndarray) -> Any:
        key = seed_key(options.seed)
        return jax.vmap(lambda step: sampler(stream(key, "episodes", step)))(steps)

    def as_text(examples: Any, index: int) -> list[dict[str, str]]:
        return [
            {
                "command": decode(command, sampler.command_vocabulary),
                "target": decode(target, sampler.target_vocabulary),
            }
            for command, target in zip(*(x.tokens[index].tolist() for x in examples), strict=True)
        ]

    for start in range(0, options.episodes, _BATCH):
        drawn = jax.device_get(draw(sampler, start + np.arange(_BATCH)))
        for index in range(min(_BATCH, options.episodes - start)):
            episode = {name: as_text(half, index) for name, half in drawn._asdict().items()}
            if options.json:
                yield json.dumps(episode, ensure_ascii=False) + "\n"
                continue
            for name, half in episode.items():
                yield f"*{name.upper()}*\n"
                yield from (scan_line(**pair) for pair in half)
            yield "\n"


def run_rules(flags: dict[str, Any]) -> str:
    from compjax.runner.store.directory import RunDir

    source = RunDir(flags["run_dir"])
    manifest = source.manifest()
    if manifest["config"]["method"] != "meta":
        raise InputError(f"{source.path} holds a {manifest['config']['method']} run.")
    spec = LEARNERS.get(manifest["config"]["learner"])
    if rules := spec and spec.stored_arrays and spec.rules(source.arrays()):
        return f"{rules}\n"
    lines = [
        f"Permuted in {side}s: {' '.join(group)}\n"
        for side in ("command", "target")
        for group in manifest[f"{side}_groups"]
    ]
    return "".join(lines) or "This run has no rules, and permutes no words.\n"
