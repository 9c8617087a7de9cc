"""Where a meta config's lines come from: SCAN, a benchmark, files, memory, or a stored training."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets.named import benchmarks, scan_splits
from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import from_memory
from compjax.datasets.text.pair_files import read_with_cases
from compjax.datasets.text.pairs import Lines, Pair
from compjax.datasets.text.tokenization import Detokenizer
from compjax.errors import Faults, InputError
from compjax.in_memory import InMemory
from compjax.meta.config import MetaConfig, file_names

Stored = Mapping[str, Any] | None
"""The manifest of a stored training, with its `arrays`."""


class Sources(NamedTuple):
    """A run's lines as tokens, in their files' order, and without any generated pairs."""

    train: Sequence[Pair]
    test: Sequence[Pair]
    dev: Sequence[Pair]
    in_distribution: Sequence[Pair]
    written: dict[str, Lines]  # the same four before tokenization, cut only at spaces
    detokenizer: Detokenizer


def to_array(lines: Lines) -> np.ndarray:
    """Packs lines as the bytes of JSON, for a checkpoint."""
    return np.frombuffer(json.dumps(lines).encode(), np.uint8)


def _from_array(array: np.ndarray) -> Lines:
    each, cases = json.loads(array.tobytes())
    return Lines([(tuple(command), tuple(target)) for command, target in each], cases)


def trained_lines(stored: Mapping[str, Any]) -> list[Pair]:
    """Returns the tokens of all that a stored run trained on, generated pairs included."""
    sides = (
        pairs.to_sequences(stored["arrays"][f"support_{side}s"], stored[f"{side}_vocabulary"])
        for side in ("command", "target")
    )
    return list(zip(*sides, strict=True))


def stored_detokenizer(config: MetaConfig, arrays: Mapping[str, np.ndarray]) -> Detokenizer:
    """Returns what writes a stored run's answers as its training targets were written."""
    lines = _from_array(arrays["train_lines"]).pairs if config.tokenizer.ignores else []
    return Detokenizer.fit(config.tokenizer, (target for _, target in lines))


def read(config: MetaConfig, stored: Stored) -> Sources:
    """Reads and tokenizes the lines. A stored training brings its own, and any from memory."""
    found = dict.fromkeys(["train", "test", "dev", "in_distribution"], Lines([]))
    arrays, faults = stored["arrays"] if stored else {}, Faults()
    if config.dataset:
        named = benchmarks.benchmark(config.dataset)
        found |= {name: Lines(getattr(named, name)) for name in found if name != "test"}
        found["test"] = Lines(named.generalization, named.cases)
    elif config.split is not None and not (stored and config.test):
        found["train"], found["test"] = map(Lines, scan_splits.load(config.split))
    if stored:
        has_own = "train_lines" in arrays
        found["train"] = (
            _from_array(arrays["train_lines"]) if has_own else Lines(trained_lines(stored))
        )
    elif config.train is not None:
        with faults.noted():
            found["train"] = _own(config, "train", arrays)
    for name in ("test", "dev"):
        if getattr(config, name) is not None:
            with faults.noted():
                found[name] = _own(config, name, arrays, found["train"].pairs)
    if config.train and "tokenize" in config.open_settings and found["test"].pairs:
        with faults.noted():
            pairs.check_spaced(found["train"].pairs, found["test"].pairs, file_names(config.train))
    tokens = {name: config.tokenizer.pairs(lines.pairs) for name, lines in found.items()}
    for name in ("train", "test", "dev"):
        where = file_names(getattr(config, name)) or f"The {name} set"
        if tokens[name] and not (stored and name == "train"):
            with faults.noted():
                pairs.check_lengths(tokens[name], where, is_trained=name == "train")
                pairs.check_size(tokens[name], where)
    faults.raise_any()
    targets = (target for _, target in found["train"].pairs)
    return Sources(**tokens, written=found, detokenizer=Detokenizer.fit(config.tokenizer, targets))


def _own(
    config: MetaConfig, name: str, arrays: Mapping[str, Any], train: Sequence[Pair] = ()
) -> Lines:
    given = getattr(config, name)
    if isinstance(given, InMemory):
        return from_memory(given.content, name)
    if f"{name}_lines" in arrays and (name == "dev" or InMemory.names(given)):
        return _from_array(arrays[f"{name}_lines"])
    if InMemory.names(given):
        raise InputError(f"`{name}` was {given}, and is not at hand. Pass those pairs again.")
    if name == "train":
        return read_with_cases(given, config.header, config.columns and config.columns[:2])
    columns = config.columns and config.columns[: 3 if name == "test" else 2]
    known = set(pairs.vocabulary(side for pair in train for side in pair))
    return read_with_cases(given, config.header, columns, "queries", known)
