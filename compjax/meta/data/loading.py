"""A meta config's data and family. Words become ids here, so no kernel ever sees one."""

import dataclasses
import hashlib
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets.files import composed
from compjax.datasets.named import scan_splits
from compjax.datasets.text import conflicts, pairs
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.corpus import Corpus, with_vocabularies
from compjax.datasets.text.lexicons import find_lexicon, read_lexicon
from compjax.datasets.text.pairs import Pair, Split
from compjax.errors import Faults, InputError, nearest
from compjax.meta.config import AUTO, MetaConfig
from compjax.meta.data import sources
from compjax.meta.data.defaults import filled_in, fit_hold_out, fit_to
from compjax.meta.data.overlap import Overlap, some
from compjax.meta.data.sources import Sources, Stored
from compjax.meta.learners.spec import Arrays, Preparation
from compjax.meta.tasks.episodes import Pool, check_support, make_pool
from compjax.meta.tasks.families import Family, count_tasks, make_family
from compjax.meta.tasks.word_groups import find_groups
from compjax.settings import Groups, as_flag


class Language(NamedTuple):
    config: MetaConfig  # with defaults that fit the data
    corpus: Corpus
    pool: Pool
    family: Family
    learner_arrays: Arrays  # what the learner worked out before training
    manifest: dict[str, Any]  # the vocabularies, the groups, the lexicon and the number of tasks
    checksums: dict[str, str]
    read: Sources
    test_order: np.ndarray  # for each of the corpus's test lines, its place in the file
    generated: Sequence[Pair]  # the training pairs that augmentation or a grammar has added
    overlap: Overlap
    hints: Mapping[str, Any]  # for the manifest
    notes: tuple[str, ...]

    @property
    def first_pairs(self) -> tuple[Pair, Pair]:
        """Of the training file and of the test file."""
        return self.read.train[0], self.read.test[0]


@dataclasses.dataclass(frozen=True)
class _Side:
    """The vocabulary of the commands, or of the targets."""

    name: str
    trained: dict[str, None]  # a set in order
    verbs: list[str]
    lowercase: bool

    def find(self, word: str, where: str) -> str:
        word = composed(word)
        spellings = [word, scan_splits.PAPER_NAMES.get(word, word)]
        spellings += [each.lower() for each in spellings if self.lowercase]
        found = next(filter(self.trained.__contains__, spellings), word)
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


def _sides(train: Sequence[Pair], lowercase: bool) -> Iterator[_Side]:
    one_word = with_commonest_targets([pair for pair in train if len(pair[0]) == 1])
    alone = {pair for pair in one_word if len(pair[1]) == 1}
    for side, name in enumerate(["command", "target"]):
        trained = pairs.vocabulary(pair[side] for pair in train)
        verbs = {pair[side][0] for pair in alone}
        if set(trained) <= scan_splits.WORDS:  # some of SCAN's splits have no one-word command
            verbs = set(trained) & set(scan_splits.VERBS)
        yield _Side(name, dict.fromkeys(trained), sorted(verbs), lowercase)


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


def _lexicon_notes(lexicon: Mapping[str, str], groups: list[list[list[str]]]) -> Iterator[str]:
    permuted = [{word for group in side if len(group) > 1 for word in group} for side in groups]
    lacking = sorted(permuted[0] - lexicon.keys()) + sorted(permuted[1] - set(lexicon.values()))
    if lacking:
        yield f"The lexicon lacks {some(lacking)}: no task that moves one is held out."


def _groups(
    config: MetaConfig, split: Split, commands: _Side, targets: _Side, lexicon: Mapping[str, str]
) -> tuple[list[list[list[str]]], list[str]]:
    """The groups of both sides, and notes on those that were found from the data."""
    given = config.command_words, config.target_words
    found = find_groups(with_commonest_targets(split.train), lexicon) if AUTO in given else []
    if AUTO in given and not found:
        raise InputError(
            f"auto found no interchangeable words among the {len(lexicon):,} of the lexicon. "
            "Name the words to permute, or pass --lexicon."
        )
    meant = [sorted(lexicon[word] for word in group) for group in found]
    groups, notes, faults = [], [], Faults()
    for side, named, own in zip((commands, targets), given, (found, meant), strict=True):
        with faults.noted():
            groups.append(own if named == AUTO else side.groups(named))
        if named == AUTO:
            notes.append(f"Groups found in {side.name}s: {'; '.join(map(some, own))}.")
    faults.raise_any()
    return groups, notes


def _support_faults(config: MetaConfig, pool: Pool, faults: Faults) -> None:
    query_words = config.query_size * (int(np.max(pool.examples.commands.lengths)) - 1)
    with faults.noted():
        check_support(pool, config.train_support, config.support_size, query_words)
    # A user's test lines may be far longer than their training lines, so there the sizes give way.
    if config.test_support == "primitives" or (config.split and not config.test):
        with faults.noted():
            check_support(pool, config.test_support, config.support_size, query_words)


def _augmented(train: Sequence[Pair], fragment_size: int) -> list[Pair]:
    from compjax.datasets.text.augmentation import geca  # SciPy would slow every other start

    added = geca(train, fragment_size=fragment_size)
    pairs.check_lengths(added, "--augment", is_trained=True)
    pairs.check_size(both := [*train, *added], "--augment")
    return both


def _prepared(config: MetaConfig, read: Sources, stored: Stored, earlier: Stored) -> Preparation:
    """Augments the training lines and lets the learner prepare, unless a run has stored both."""
    if stored:
        arrays = {name: stored["arrays"][name] for name in config.spec.stored_arrays}
        return Preparation(sources.trained_lines(stored), arrays)
    train = _augmented(read.train, config.fragment_size) if config.augment else read.train
    return config.spec.prepare(config, train, earlier)


def load(
    config: MetaConfig, stored: Stored = None, earlier: Stored = None, *, with_supports: bool = True
) -> Language:
    """Reads a config's data. All that training uses follows from the training lines alone.

    `stored` is a training that is scored again, and `earlier` a run whose work may be reused.
    """
    read = sources.read(config, stored)
    train, arrays, hints, suited = _prepared(config, read, stored, earlier)
    generated = sorted(set(train) - set(read.train))
    notes = config.spec.notes(config, arrays)
    if generated:
        notes.append(
            f"Augmentation adds {len(generated):,} pairs to {len(read.train):,} training lines. "
            "Train accuracy is measured without them."
        )
    is_mixed = stored and "has_unmarked_generated_pairs" in stored["arrays"]
    if is_mixed:
        notes.append(
            "This run did not record its generated pairs, so train accuracy includes them."
        )
    # Lines are sorted, so that their order changes nothing.
    order = sorted(range(len(read.test)), key=read.test.__getitem__)
    split = Split(sorted(train), [read.test[line] for line in order])
    commands, targets = _sides(split.train, config.lowercase)
    asked, config = config, filled_in(fit_to(config, split.train, commands.verbs), **suited)
    if stored:
        vocabularies = (tuple(stored[f"{side}_vocabulary"]) for side in ("command", "target"))
    else:
        vocabularies = (tuple(side.trained) for side in (commands, targets))
    corpus = with_vocabularies(*split, *vocabularies, others=[*read.dev, *read.in_distribution])
    pool, faults = make_pool(corpus.train, corpus.sizes[0]), Faults()
    with faults.noted():
        if stored:
            lexicon = stored["lexicon"]
            groups = [stored["command_groups"], stored["target_groups"]]
        else:
            path = config.lexicon
            lexicon = _read_lexicon(path, commands, targets) if path else find_lexicon(split.train)
            lexicon = dict(sorted(lexicon.items()))
            groups, found = _groups(config, split, commands, targets, lexicon)
            notes += found
        config = fit_hold_out(config, groups)
        family = make_family(corpus, *groups, lexicon=lexicon, hold_out=config.hold_out)
    if with_supports:
        _support_faults(config, pool, faults)
    faults.raise_any()

    before = asked.to_json()
    if fitted := [as_flag(name, x) for name, x in config.to_json().items() if x != before[name]]:
        notes.append(f"Defaults that fit the training lines: {' '.join(fitted)}.")
    if config.hold_out == "meaning":
        notes += _lexicon_notes(lexicon, groups)
    if config.split is None and any("verbs" in group for group in config.command_words):
        notes.append(f"The verbs are taken to be {some(commands.verbs)}.")
    notes += filter(None, [conflicts.describe(read.train)])
    overlap = Overlap.of(read, generated)
    notes += overlap.notes(
        read, "training or among the generated pairs" if is_mixed else "training"
    )
    halves = split._asdict() | ({"dev": sorted(read.dev)} if read.dev else {})
    checksums = {name: pairs.checksum(half) for name, half in halves.items()}
    checksums["lexicon"] = hashlib.sha256(repr(lexicon).encode()).hexdigest()
    manifest = {
        "command_vocabulary": corpus.command_vocabulary,
        "target_vocabulary": corpus.target_vocabulary,
        "command_groups": groups[0],
        "target_groups": groups[1],
        "lexicon": lexicon,
        "tasks": _storable(count_tasks(family)),
        **{name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()},
    }
    return Language(
        config,
        corpus,
        pool,
        family,
        arrays,
        manifest,
        checksums,
        read,
        np.array(order),
        generated,
        overlap,
        hints,
        tuple(notes),
    )


def shown(pair: Pair) -> str:
    command, target = (textwrap.shorten(" ".join(side), 150, placeholder=" …") for side in pair)
    return f"command {command!r}, target {target!r}"


def _storable(count: int) -> int | None:
    """Python's JSON neither writes nor reads a number of more than 4,300 digits."""
    return count if count < 10**4_000 else None
