"""Commands that only meta has. JAX loads only once their flags have been checked."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.meta import splitting
from compjax.meta.config import MetaConfig, meta_config
from compjax.methods import Command
from compjax.report import text
from compjax.runner.files import to_json
from compjax.settings import Role, Settings, setting, take

_FAMILY = [
    *("row", "dataset", "split", "augment", "fragment_size", "train", "test", "header", "columns"),
    *("command_words", "target_words", "hold_out", "lexicon", "tokenize", "lowercase"),
]
_BATCH = 100  # episodes drawn at a time
_MOST_DIGITS = 15  # of a count that is printed in full


@dataclasses.dataclass(frozen=True, kw_only=True)
class _AuditOptions(Settings):
    json: bool = setting(False, "print the result as one JSON object")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _EpisodeOptions(Settings):
    episodes: int = setting(10, "how many", at_least=1)
    seed: int = setting(0, "whose")
    json: bool = setting(False, "print one JSON object per episode")


def audit(config: MetaConfig) -> dict[str, Any]:
    """The family's size, and how much of the test set it can show in training."""
    from compjax.datasets import divergence
    from compjax.meta import language
    from compjax.meta.audit import exposure
    from compjax.meta.families import count_tasks

    found = language.load(config, with_supports=False)
    corpus, (command, target) = found.corpus, found.first_pairs[0]
    return {
        "tasks": found.manifest["tasks"],
        "tasks_log10": math.log10(count_tasks(found.family)),
        **exposure(corpus.train, corpus.test, found.family),
        "train_examples": len(found.read.train),
        "test_examples": corpus.test.size,
        "generated_examples": len(found.generated),
        "unseen_test_words": len(found.overlap.unseen_words),
        "test_pairs_in_training": found.overlap.test_in_training,
        "test_pairs_generated": found.overlap.test_generated,
        **divergence.difficulty(found.read.train, found.read.test),
        "first_pair": {"command": " ".join(command), "target": " ".join(target)},
        "notes": list(found.notes),
    }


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
    lines = [first, heading, text.table(rows), splitting.difficulty_as_text(found)]
    return "\n".join([*lines, *found["notes"]]) + "\n"


def _run_audit(flags: dict[str, Any]) -> str:
    show = to_json if flags.pop("json", False) else _audit_as_text
    return show(audit(meta_config(**flags)))


def _run_episodes(flags: dict[str, Any]) -> Iterator[str]:
    names = _EpisodeOptions.names(*Role)
    options = _EpisodeOptions(**take(flags, names))
    config = meta_config(**flags)
    from compjax.meta.sampler import episode_sampler

    return _episode_lines(episode_sampler(config), options)


def _episode_lines(sampler: Any, options: _EpisodeOptions) -> Iterator[str]:
    import jax
    import numpy as np

    from compjax.datasets.pairs import decode, scan_line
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


def _run_rules(flags: dict[str, Any]) -> str:
    from compjax.meta.grammar.grammar import Grammar
    from compjax.runner.store import RunDir

    if len(flags["files"]) > 1:
        raise InputError("Give one run's folder.")
    source = RunDir(Path(flags["files"][0]))
    manifest = source.manifest()
    if manifest["config"]["method"] != "meta":
        raise InputError(f"{source.path} holds a {manifest['config']['method']} run.")
    if "grammar" in manifest:
        return f"{Grammar.from_arrays(source.arrays())}\n"
    lines = [
        f"Permuted in {side}s: {' '.join(group)}\n"
        for side in ("command", "target")
        for group in manifest[f"{side}_groups"]
    ]
    return "".join(lines) or "This run has no rules, and permutes no words.\n"


COMMANDS = (
    Command(
        "audit",
        "Measure how much of the test set a family shows in training.",
        _FAMILY,
        _AuditOptions,
        _run_audit,
    ),
    Command(
        "episodes",
        "Print the episodes that a seed trains on, for other models.",
        [*_FAMILY, "train_support", "support_size", "query_size"],
        _EpisodeOptions,
        _run_episodes,
    ),
    Command(
        "rules",
        "Print a run's grammar, or else the groups of words that it permutes.",
        [],
        Settings,
        _run_rules,
        files="a run's folder",
    ),
    Command(
        "split",
        "Split your own pairs into a training file and a test file.",
        splitting.READING,
        splitting.SplitOptions,
        splitting.run,
        files="one file of pairs, or parallel ones of commands and targets",
    ),
)
