"""A meta config as a job."""

import functools
import logging
from typing import Any

import jax
import numpy as np
import optax

from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.corpus import Examples, make_examples
from compjax.datasets.text.pairs import Lines, Words
from compjax.datasets.text.tokenization import Tokenizer
from compjax.errors import InputError
from compjax.in_memory import InMemory
from compjax.interface.job import Job
from compjax.interface.method import Parts
from compjax.meta import answers
from compjax.meta.config import AUTO, MetaConfig, file_names
from compjax.meta.data import loading
from compjax.meta.data.sources import Stored, to_array
from compjax.meta.learners.base import Learner, as_learner
from compjax.meta.learners.spec import Arrays
from compjax.meta.long_lines import usual_widths
from compjax.meta.tasks.episodes import Episode, make_pool, safe_sizes
from compjax.meta.training import MetaExperiment
from compjax.scoring import metrics
from compjax.scoring.answers import remarks
from compjax.scoring.leaks import DataUse, as_numbers
from compjax.scoring.test_sets import TestSet

_log = logging.getLogger(__name__)


def make_learner(
    config: MetaConfig,
    vocabularies: tuple[Words, Words],
    kernels: str,
    parts: Parts,
    arrays: Arrays,
) -> tuple[Learner, dict[str, Any]]:
    """Returns the learner, and those of its attributes that become leaves of the experiment."""
    if config.learner is None:
        return as_learner(parts["learner"]), {}
    learner = config.spec.make(config, vocabularies, kernels, arrays)
    return learner, config.spec.leaves(config, arrays)


def trace_learner(learner: Learner, train: Examples, config: MetaConfig, key: Any) -> Any:
    """The jaxpr of all that it does, on episodes of these lines."""

    def use(key: Any, episode: Episode) -> Any:
        params, (support, queries) = learner.init(key, episode), episode
        limit = train.targets.tokens.shape[1] + 1
        prediction = learner.predict(params, support, queries.commands, limit)
        return learner.loss(key, params, episode), prediction

    return jax.make_jaxpr(use)(key, episode_like(train, config))


def episode_like(train: Examples, config: MetaConfig) -> Episode:
    """One with the shapes of training."""
    halves = (np.zeros(size, int) for size in (config.support_size, config.query_size))
    return Episode(*(jax.tree.map(lambda x, rows=rows: x[rows], train) for rows in halves))


def _data_use(config: MetaConfig, found: loading.Language) -> DataUse:
    """Compares pairs as tokens, so that a pair in another spelling counts as the same one."""
    read = found.read
    uses = set(read.train), found.generated, set(read.dev) if config.keep_best else (), read.test
    return DataUse(*({"pairs": as_numbers(answers.content_ids(lines))} for lines in uses))


def _test_set(config: MetaConfig, written: Lines) -> TestSet:
    cases = written.cases and [case or answers.NO_CASE for case in written.cases]
    ids, metric = answers.content_ids(written.pairs), str(config.metric)
    return TestSet.of(ids, cases, metric, config.tokenizer.ignores)


def _stored_lines(config: MetaConfig, found: loading.Language) -> dict[str, np.ndarray]:
    """Returns the lines that a checkpoint keeps as they were written, since it may need them."""
    is_needed = {
        "train": config.augment or found.generated or config.tokenizer != Tokenizer(),
        "test": InMemory.names(config.test),
        "dev": config.dev,
    }
    written = found.read.written
    return {f"{name}_lines": to_array(written[name]) for name in is_needed if is_needed[name]}


def prepare(
    config: MetaConfig, kernels: str, parts: Parts, stored: Stored, earlier: Stored = None
) -> Job:
    """Makes a config's job. `stored` and `earlier` are as for `language.load`."""
    metric = metrics.find(str(config.metric))
    if config.learner is None and "learner" not in parts:
        raise InputError("This config names no learner. Give one of your own as `learner`.")
    found = loading.load(config, stored, earlier)
    config, corpus, pool, family, arrays, *_ = found
    if config.learner and not stored:
        config.spec.check_data(corpus)
    vocabularies = corpus.command_vocabulary, corpus.target_vocabulary
    learner, attributes = make_learner(config, vocabularies, kernels, parts, arrays)
    sizes, notes = (config.support_size, config.query_size), found.notes
    if config.test_support == "safe":
        longest = max(len(x) for x, _ in [*found.read.test, *found.read.in_distribution])
        sizes = safe_sizes(pool, longest, *sizes)
    if sizes != (config.support_size, config.query_size):
        notes += ("To be safe, each test support has {} lines, for {} at a time.".format(*sizes),)
    shared = ["train_support", "support_size", "query_size", "learning_rate", "decay", "clip_norm"]
    shared += ["tasks_per_step", "test_support", "mismatched_support", "dev_checks", "keep_best"]
    others = {
        name: make_examples(sorted(lines), *corpus.all_words)
        for name in ("dev", "in_distribution")
        if (lines := getattr(found.read, name))
    }
    source = SOURCES.get(config.dataset or "")
    written = found.read.written["test"]
    metrics.check_fits(str(config.metric), [" ".join(target) for _, target in written.pairs])
    judge = answers.TextJudge(metric, corpus.all_words[1], found.read.detokenizer)
    own_pool = None
    if found.generated:
        own_pool = make_pool(
            make_examples(sorted(found.read.train), *vocabularies), corpus.sizes[0]
        )
    experiment = MetaExperiment.create(
        corpus,
        family,
        learner,
        config.steps,
        last_step_tasks=config.episodes % config.tasks_per_step or None,
        parallel=kernels == "fused",
        pool=pool,
        usual_widths=usual_widths(corpus.train) if config.learner else None,
        learner_attributes=attributes,
        optimizer=parts.get("optimizer", optax.adam),
        decay_step=round(config.decay_after * config.steps),
        test_sizes=sizes,
        reads_support=config.memory or config.learner is None,
        judge=None if config.metric == "exact" else judge,
        own_pool=own_pool,
        **others,
        train_samples=config.eval_samples or MetaExperiment.train_samples,
        test_samples=config.eval_samples,
        **{name: getattr(config, name) for name in shared},
    )
    # These come while there is still time to stop.
    for files, pair in zip(
        (None if stored else config.train, config.test), found.first_pairs, strict=True
    ):
        if files:
            _log.info("The first pair of %s: %s", file_names(files), loading.shown(pair))
    if (
        config.test
        or config.dataset
        or config.augment
        or arrays
        or AUTO in (config.command_words, config.target_words)
    ):
        for note in notes:
            _log.info("%s", note)
    texts = answers.Texts(corpus.all_words, found.read, found.test_order, str(config.metric))
    illustrate = functools.partial(config.spec.illustrations, arrays)
    return Job(
        config,
        experiment,
        describe=functools.partial(
            answers.describe, texts, illustrate, not (source and source.locked)
        ),
        answers=functools.partial(answers.answers, texts),
        remarks=functools.partial(remarks, config.tokenizer.ignores),
        test_set=_test_set(config, written),
        data_use=functools.partial(_data_use, config, found),
        layout=("command_vocabulary", "target_vocabulary", *arrays),
        checksums=found.checksums,
        rescored=("test",),
        manifest=found.manifest,
        hints={"limit": corpus.train.targets.tokens.shape[1] + 1, **found.hints},
        arrays={
            "support_commands": np.asarray(corpus.train.commands.tokens),
            "support_targets": np.asarray(corpus.train.targets.tokens),
            **_stored_lines(config, found),
            **arrays,
        },
        notes=notes,
        tracers={"learner": functools.partial(trace_learner, learner, corpus.train, config)},
    )
