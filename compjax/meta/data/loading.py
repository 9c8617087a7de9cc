"""Loads the data that a meta config names, and builds its family of tasks.

Words become integer ids here, so that training and evaluation see only arrays.
"""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets.text import conflicts, pairs
from compjax.datasets.text.corpus import Corpus, with_vocabularies
from compjax.datasets.text.pairs import Pair, Split
from compjax.errors import ErrorCollector, InputError
from compjax.meta.config import MetaConfig
from compjax.meta.data import defaults, notes
from compjax.meta.data.overlap import Overlap
from compjax.meta.data.permuted_words import PermutedWords, Vocabulary, vocabularies_of
from compjax.meta.data.sources import Sources, Stored, read_sources, stored_training_pairs
from compjax.meta.learners.spec import Arrays, Preparation
from compjax.meta.notations.views import Views, find_views
from compjax.meta.tasks.episodes import Pool, check_support, make_pool
from compjax.meta.tasks.families import Family, count_tasks, make_family
from compjax.scoring import metrics

_MAX_STORED_COUNT = 10**4_000  # Python's JSON cannot handle a number of more than 4,300 digits.


class LoadedData(NamedTuple):
    """A config's data, ready for training.

    Attributes:
        config: The config, with its defaults adjusted to suit the training lines.
        corpus: The training and test lines as ids. The training lines include generated pairs, and
            their targets are in the form that `views` gives.
        views: The form in which the learner sees the targets.
        own_lines: The user's training lines in that form, without generated pairs.
        pool: The training lines, indexed for drawing supports.
        family: The tasks that training may draw.
        learner_arrays: What was computed from the training lines before training, such as a
            grammar or a notation.
        manifest: The vocabularies, the permuted groups, the lexicon, the number of tasks, and a
            checksum of each of the learner's arrays.
        checksums: The checksums of the training, test and development lines, and of the lexicon.
        sources: The lines as they were read, in their files' order.
        test_order: The position in the test file of each of the corpus's test lines.
        generated: The training pairs that augmentation or the learner has added.
        overlap: What the training, test and development sets have in common.
        hints: The learner's entries for the manifest, as in `Preparation`.
        notes: What a reader of the result should know about the data.
    """

    config: MetaConfig
    corpus: Corpus
    views: Views
    own_lines: Sequence[Pair]
    pool: Pool
    family: Family
    learner_arrays: Arrays
    manifest: dict[str, Any]
    checksums: dict[str, str]
    sources: Sources
    test_order: np.ndarray
    generated: Sequence[Pair]
    overlap: Overlap
    hints: Mapping[str, Any]
    notes: tuple[str, ...]


def load(
    config: MetaConfig, stored: Stored = None, earlier: Stored = None, *, with_supports: bool = True
) -> LoadedData:
    """Reads a config's data. Everything that training uses depends on the training lines alone.

    Args:
        config: The config whose data to read.
        stored: A finished training that is being scored again. It supplies the training lines, the
            vocabularies and the permuted words.
        earlier: A run that is being resumed or continued. The learner may reuse its preparation.
        with_supports: Whether to check that the config's supports can be drawn from the data.
    """
    sources = read_sources(config, stored)
    prepared = _prepare_training_lines(config, sources, stored, earlier)
    views = Views.from_arrays(prepared.arrays)
    own_lines, generated = _own_and_generated(prepared.lines, sources.train, views)
    # The lines are sorted, so that their order in the files affects no result.
    test_order = sorted(range(len(sources.test)), key=sources.test.__getitem__)
    split = Split(sorted(prepared.lines), [sources.test[line] for line in test_order])

    commands, targets = vocabularies_of(split.train, config.lowercase)
    fitted = defaults.fit_to_lines(config, split.train, commands.verbs)
    fitted = defaults.with_defaults(fitted, **prepared.defaults)
    corpus = _encode(split, sources, commands, targets, stored)
    if config.writes_new_words or views.notation:
        corpus = _with_writable_tokens(corpus, sources, views)
    pool = make_pool(corpus.train, corpus.sizes[0])

    errors = ErrorCollector()
    with errors.collecting():
        if stored:
            permuted = PermutedWords.from_manifest(stored)
        else:
            permuted = PermutedWords.from_config(fitted, split.train, commands, targets)
        fitted = defaults.fit_hold_out(fitted, permuted.groups)
        family = make_family(
            corpus, *permuted.groups, lexicon=permuted.lexicon, hold_out=fitted.hold_out
        )
    if with_supports:
        _check_supports(fitted, pool, errors)
    errors.raise_if_any()

    overlap = Overlap.measure(sources, generated)
    # Runs of earlier releases stored their generated pairs mixed in with the user's lines.
    are_unmarked = bool(stored and "has_unmarked_generated_pairs" in stored["arrays"])
    was_asked = config.tree_view and "tree_view" not in config.spec.defaults
    return LoadedData(
        config=fitted,
        corpus=corpus,
        views=views,
        own_lines=own_lines,
        pool=pool,
        family=family,
        learner_arrays=prepared.arrays,
        manifest=_manifest(corpus, permuted, family, prepared.arrays),
        checksums=_checksums(split, sources.dev, permuted.lexicon),
        sources=sources,
        test_order=np.array(test_order),
        generated=generated,
        overlap=overlap,
        hints=prepared.hints,
        notes=(
            *views.notes(sources.train, metrics.find(str(config.metric)), was_asked),
            *config.spec.notes(config, prepared.arrays),
            *notes.on_long_pairs(config, sources.train),
            *notes.on_generated_pairs(len(generated), len(sources.train), are_unmarked),
            *(() if stored else permuted.notes_on_found_groups(fitted)),
            *notes.on_fitted_defaults(config, fitted),
            *permuted.notes_on_meanings(fitted, commands.verbs),
            *filter(None, [conflicts.describe(sources.train)]),
            *overlap.notes(sources, are_unmarked),
        ),
    )


def _prepare_training_lines(
    config: MetaConfig, sources: Sources, stored: Stored, earlier: Stored
) -> Preparation:
    """Reads views, augments the lines and lets the learner prepare, unless a run has done so."""
    if config.augment == "stored" and not stored:
        stored = _run_with_pairs(earlier, sources.train)
    if stored:
        arrays = {
            x: stored["arrays"][x] for x in config.spec.stored_arrays if x in stored["arrays"]
        }
        arrays |= Views.from_arrays(stored["arrays"]).to_arrays()
        return Preparation(stored_training_pairs(stored), arrays)
    views, train = Views(), sources.train
    if config.tree_view:
        views, train = find_views(tuple(train), metrics.find(str(config.metric)))
    train = _augment(config, train) if config.augment else train
    prepared = config.spec.prepare(config, train, len(sources.train), earlier)
    return prepared._replace(arrays={**prepared.arrays, **views.to_arrays()})


def _own_and_generated(
    lines: Sequence[Pair], train: Sequence[Pair], views: Views
) -> tuple[Sequence[Pair], list[Pair]]:
    """Returns the user's lines as the learner sees them, and the generated ones as written back."""
    if not views.notation:
        return train, sorted(set(lines) - set(train))
    own = {command for command, _ in train}  # A generated pair always has a new command.
    generated = {(x, views.write(x, view)) for x, view in set(lines) if x not in own}
    return [line for line in lines if line[0] in own], sorted(generated)


def _run_with_pairs(earlier: Stored, train: Sequence[Pair]) -> Stored:
    """Returns the earlier run, after checking that it added pairs to these training lines."""
    if not (earlier and earlier["config"].get("augment")):
        raise InputError(
            "--augment stored needs a run that has generated pairs, in --out or --start-from."
        )
    if not set(Views.from_arrays(earlier["arrays"]).read(train)) <= set(
        stored_training_pairs(earlier)
    ):
        raise InputError("--augment stored needs the training lines that the stored run had.")
    return earlier


def _augment(config: MetaConfig, train: Sequence[Pair]) -> list[Pair]:
    """Returns the training lines mixed with the pairs that GECA generates from them."""
    from compjax.datasets.text import augmentation  # It imports SciPy, which is slow to load.

    added = augmentation.geca(
        train,
        config.generated_pairs,
        fragment_size=config.fragment_size,
        fragment_limit=config.fragment_limit,
        fragment_reach=config.fragment_reach,
        max_length=config.template_length,
    )
    pairs.check_lengths(added, "--augment", is_trained=True)
    augmented = augmentation.mixed(train, added, config.generated_share)
    pairs.check_size(augmented, "--augment")
    return augmented


def _encode(
    split: Split, sources: Sources, commands: Vocabulary, targets: Vocabulary, stored: Stored
) -> Corpus:
    """Turns words into ids. A stored training keeps the ids that it was trained with."""
    words = stored["command_vocabulary"] if stored else commands.words
    tokens = stored["target_vocabulary"] if stored else targets.words
    others = [*sources.dev, *sources.in_distribution]
    return with_vocabularies(split.train, split.test, tuple(words), tuple(tokens), others=others)


def _with_writable_tokens(corpus: Corpus, sources: Sources, views: Views) -> Corpus:
    """Gives ids to all tokens that an answer may get by copying, or from a notation."""
    lines = [*sources.train, *sources.test, *sources.dev, *sources.in_distribution]
    view_width = corpus.train.targets.tokens.shape[1]
    further = sorted(set(views.writable(lines, view_width)) - set(corpus.all_words[1]))
    return dataclasses.replace(corpus, unknown_tokens=(*corpus.unknown_tokens, *further))


def _check_supports(config: MetaConfig, pool: Pool, errors: ErrorCollector) -> None:
    """Records an error for each of the config's kinds of support that cannot be drawn."""
    query_words = config.query_size * (int(np.max(pool.examples.commands.lengths)) - 1)
    with errors.collecting():
        check_support(pool, config.train_support, config.support_size, query_words)
    # Outside SCAN, test commands may be far longer than training commands. A safe test support is
    # then not refused for its size, because the job adjusts the sizes that testing uses.
    if config.test_support == "primitives" or (config.split and not config.test):
        with errors.collecting():
            check_support(pool, config.test_support, config.support_size, query_words)


def _manifest(
    corpus: Corpus, permuted: PermutedWords, family: Family, arrays: Arrays
) -> dict[str, Any]:
    tasks = count_tasks(family)
    return {
        "command_vocabulary": corpus.command_vocabulary,
        "target_vocabulary": corpus.target_vocabulary,
        **permuted._asdict(),
        "tasks": tasks if tasks < _MAX_STORED_COUNT else None,
        **{name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()},
    }


def _checksums(split: Split, dev: Sequence[Pair], lexicon: Mapping[str, str]) -> dict[str, str]:
    checksums = {"train": pairs.checksum(split.train), "test": pairs.checksum(split.test)}
    if dev:
        checksums["dev"] = pairs.checksum(sorted(dev))
    return checksums | {"lexicon": hashlib.sha256(repr(lexicon).encode()).hexdigest()}
