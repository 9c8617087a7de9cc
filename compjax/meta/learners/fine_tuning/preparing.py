"""Loads a run's pretrained model, and records enough to load the same one again."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compjax.datasets.text.pairs import Pair
from compjax.errors import InputError
from compjax.meta.learners.spec import Arrays, Preparation
from compjax.pretrained.t5_weights import PretrainedT5, load_t5

# The preset `quick` trains for this many passes over the lines, and for at least so many steps.
_PASSES, _FEWEST_EPISODES = 24, 200


def _load(name: str, revision: str | None) -> PretrainedT5:
    changed = [(x, x.stat().st_mtime_ns) for x in sorted(Path(name).expanduser().glob("*.*"))]
    return _cached(name, revision, tuple(changed))


@functools.lru_cache(1)  # A run asks for its model several times, and so does each cell of a sweep.
def _cached(name: str, revision: str | None, changed: tuple) -> PretrainedT5:
    return load_t5(name, revision)


def _record(arrays: Arrays) -> dict[str, Any]:
    return dict(json.loads(arrays["model"].tobytes()))


def prepare(
    config: Any, lines: Sequence[Pair], own_count: int, earlier: Mapping[str, Any] | None
) -> Preparation:
    """Returns the array `model`, which holds the revision, the checksum and the added characters.

    A run that is resumed or continued keeps the revision that it began with.
    """
    is_same = earlier and earlier["config"].get("model") == config.model
    revision = None
    if earlier and is_same and "model" in earlier["arrays"]:
        revision = _record(earlier["arrays"])["revision"]
    loaded = _load(config.model, revision)
    added = loaded.tokenizer.covering({word for x, y in lines for word in x + y}).added
    record = {"revision": loaded.revision, "checksum": loaded.checksum, "added": added}
    arrays = {"model": np.frombuffer(json.dumps(record).encode(), np.uint8)}
    needed = 50 * math.ceil(_PASSES * own_count / config.query_size / 50)
    episodes = min(max(needed, _FEWEST_EPISODES), config.episodes)
    return Preparation(
        lines, arrays, defaults={"episodes": episodes} if config.preset == "quick" else {}
    )


def stored_model(config: Any, arrays: Arrays) -> PretrainedT5:
    """Returns the model that `prepare` recorded, with its added tokens in the tokenizer."""
    record = _record(arrays)
    loaded = _load(config.model, record["revision"])
    if loaded.checksum != record["checksum"]:
        raise InputError(f"The model in {config.model} has changed since this run was trained.")
    return loaded._replace(tokenizer=dataclasses.replace(loaded.tokenizer, added=record["added"]))


def notes(config: Any, arrays: Arrays) -> list[str]:
    """Says which revision was used, and which characters needed tokens of their own."""
    revision, added = (_record(arrays)[name] for name in ("revision", "added"))
    said = [f"The pretrained model is {config.model}, at the revision {revision}."] * bool(revision)
    if added:
        shown = " ".join(added[:20]) + " …" * (len(added) > 20)
        said.append(f"Tokens were added for the characters that the model lacks: {shown}")
    return said
