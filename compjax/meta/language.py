"""A meta config's data and family. Words become ids here, so no kernel ever sees one."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets import pairs, scan_splits
from compjax.datasets.corpus import Corpus, Examples, make_corpus, read_split
from compjax.datasets.files import composed
from compjax.datasets.lexicon_files import read_lexicon
from compjax.datasets.pairs import Split, Words
from compjax.errors import InputError, nearest
from compjax.meta.config import AUTO, MetaConfig
from compjax.meta.episodes import Pool, check_support
from compjax.meta.families import Family, count_tasks, make_family
from compjax.meta.induction import find_groups, find_lexicon
from compjax.settings import Groups


class Language(NamedTuple):
    corpus: Corpus
    family: Family
    manifest: dict[str, Any]  # the vocabularies, the groups, the lexicon and the number of tasks
    checksums: dict[str, str]
    overlap: dict[str, int]  # what the test shares with training, and what it does not
    notes: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class _Side:
    """The vocabulary of the commands, or of the targets."""

    name: str
    words: Words
    trained: dict[str, None]  # a set in order
    verbs: list[str]

    def find(self, word: str, where: str) -> str:
        word = composed(word)
        found = word if word in self.trained else scan_splits.PAPER_NAMES.get(word, word)
        if found not in self.trained:
            hint = nearest(word, self.trained)
            raise InputError(f"{where}: no training {self.name} has the word {word!r}.{hint}")
        return found

    def groups(self, given: Groups) -> list[list[str]]:
        where = f"--{self.name}-words"
        keywords = {"all": list(self.trained), "verbs": self.verbs, "none": []}

        def expand(word: str) -> list[str]:
            if word == "verbs" and not self.verbs:
                cause = "no word stands alone with one token, so there are no verbs"
                raise InputError(f"{where}: {cause}. Name the words to permute.")
            if word in keywords:
                return keywords[word]
            return [self.find(word.removeprefix("word:"), where)]

        groups = [sorted({word for item in group for word in expand(item)}) for group in given]
        for word, count in Counter(word for group in groups for word in group).items():
            if count > 1:
                raise InputError(f"{where}: {word!r} stands in more than one group.")
        return [group for group in groups if group]


def _sides(split: Split) -> Iterator[_Side]:
    alone = {pair for pair in split.train if len(pair[0]) == len(pair[1]) == 1}
    for side, name in enumerate(["command", "target"]):
        trained = pairs.vocabulary(pair[side] for pair in split.train)
        words = pairs.vocabulary([trained, *(pair[side] for pair in split.test)])
        verbs = {pair[side][0] for pair in alone}
        if set(words) <= scan_splits.WORDS:  # some of SCAN's splits have no one-word command
            verbs = set(trained) & set(scan_splits.VERBS)
        yield _Side(name, words, dict.fromkeys(trained), sorted(verbs))


def _read_lexicon(path: str, commands: _Side, targets: _Side) -> dict[str, str]:
    lexicon: dict[str, str] = {}
    meant = set()
    for number, word, token in read_lexicon(path):
        where = f"{path}, line {number}"
        word, token = commands.find(word, where), targets.find(token, where)
        if lexicon.get(word) != token and (word in lexicon or token in meant):
            raise InputError(f"{where}: {word!r} or {token!r} is already paired with another.")
        lexicon[word] = token
        meant.add(token)
    return lexicon


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:12]) + (f" and {len(words) - 12:,} more" if len(words) > 12 else "")


def _lexicon_notes(lexicon: Mapping[str, str], groups: list[list[list[str]]]) -> Iterator[str]:
    permuted = [{word for group in side if len(group) > 1 for word in group} for side in groups]
    lacking = sorted(permuted[0] - lexicon.keys()) + sorted(permuted[1] - set(lexicon.values()))
    if lacking:
        yield f"The lexicon lacks {_some(lacking)}: no task that moves one is held out."


def _groups(
    config: MetaConfig, split: Split, commands: _Side, targets: _Side, lexicon: Mapping[str, str]
) -> tuple[list[list[list[str]]], list[str]]:
    """The groups of both sides, and notes on those that were found from the data."""
    given = config.command_words, config.target_words
    found = find_groups(split.train, lexicon) if AUTO in given else []
    if AUTO in given and not found:
        raise InputError(
            f"auto found no interchangeable words among the {len(lexicon):,} of the lexicon. "
            "Name the words to permute, or pass --lexicon."
        )
    meant = [sorted(lexicon[word] for word in group) for group in found]
    groups, notes = [], []
    for side, named, own in zip((commands, targets), given, (found, meant), strict=True):
        groups.append(own if named == AUTO else side.groups(named))
        if named == AUTO:
            notes.append(f"Groups found in {side.name}s: {'; '.join(map(_some, own))}.")
    return groups, notes


def load(config: MetaConfig, lexicon: Mapping[str, str] | None = None) -> Language:
    """A stored training gives its `lexicon`, which is then used rather than a file."""
    if config.split is None:
        split = read_split(str(config.train), str(config.test), config.header)
    else:
        split = scan_splits.load(config.split)
    commands, targets = _sides(split)
    if lexicon is None and config.lexicon is not None:
        lexicon = _read_lexicon(config.lexicon, commands, targets)
    lexicon = dict(sorted((find_lexicon(split.train) if lexicon is None else lexicon).items()))
    groups, notes = _groups(config, split, commands, targets, lexicon)
    corpus = make_corpus(*split)
    family = make_family(corpus, *groups, lexicon=lexicon, hold_out=config.hold_out)

    unseen = sorted(
        {w for side in (commands, targets) for w in side.words if w not in side.trained}
    )
    shared = sum(map(set(split.train).__contains__, split.test))
    if config.hold_out == "meaning":
        notes += _lexicon_notes(lexicon, groups)
    if config.split is None and any("verbs" in group for group in config.command_words):
        notes.append(f"The verbs are taken to be {_some(commands.verbs)}.")
    if unseen:
        notes.append(f"Test words never seen in training: {len(unseen):,} ({_some(unseen)}).")
    if shared:
        notes.append(f"Test pairs that also stand in training: {shared:,} of {len(split.test):,}.")
    checksums = {name: pairs.checksum(half) for name, half in split._asdict().items()}
    checksums["lexicon"] = hashlib.sha256(repr(lexicon).encode()).hexdigest()
    manifest = {
        "command_vocabulary": commands.words,
        "target_vocabulary": targets.words,
        "command_groups": groups[0],
        "target_groups": groups[1],
        "lexicon": lexicon,
        "tasks": _storable(count_tasks(family)),
    }
    overlap = {"unseen_test_words": len(unseen), "test_pairs_in_training": shared}
    return Language(corpus, family, manifest, checksums, overlap, tuple(notes))


def check_supports(config: MetaConfig, pool: Pool, test: Examples | None) -> None:
    for kind, half in [(config.train_support, pool.examples), (config.test_support, test)]:
        if half is not None:
            query_words = config.query_size * (int(np.max(half.commands.lengths)) - 1)
            check_support(pool, kind, config.support_size, query_words)


def _storable(count: int) -> int | None:
    """Python's JSON neither writes nor reads a number of more than 4,300 digits."""
    return count if count < 10**4_000 else None
