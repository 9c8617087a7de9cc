"""Turns a meta config into a job: an experiment, and all that the runner needs to report on it."""

import functools
import logging
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import optax

from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.corpus import Examples, make_examples
from compjax.datasets.text.pairs import Lines, Pair, Words
from compjax.datasets.text.tokenization import Tokenizer
from compjax.errors import InputError
from compjax.in_memory import InMemory
from compjax.interface.job import Job
from compjax.interface.method import Parts
from compjax.meta import answers
from compjax.meta.config import MetaConfig, file_names
from compjax.meta.data.loading import LoadedData, load
from compjax.meta.data.sources import Stored, to_array
from compjax.meta.learners.base import Learner, as_learner
from compjax.meta.learners.spec import Arrays
from compjax.meta.long_lines import usual_widths
from compjax.meta.outputs import Writer
from compjax.meta.tasks.episodes import Episode, make_pool, safe_sizes
from compjax.meta.training import MetaExperiment
from compjax.scoring import metrics
from compjax.scoring.answers import NO_CASE, notes_on_marks
from compjax.scoring.leaks import DataUse, as_numbers
from compjax.scoring.test_sets import TestSet, pair_ids

_log = logging.getLogger(__name__)

# The experiment takes these settings unchanged, as attributes of the same names.
_EXPERIMENT_SETTINGS = (
    *("train_support", "support_size", "query_size", "tasks_per_step"),
    *("learning_rate", "decay", "clip_norm", "dev_checks", "keep_best"),
    *("test_support", "mismatched_support"),
)
# A pretrained model's answer may have this many further ids, to spell out words that have no id.
_SPELLING_ROOM = 64
_PRETRAINED_TRAIN_SAMPLES = 256  # It decodes slowly, so its train accuracy uses fewer queries.


def prepare(
    config: MetaConfig, kernels: str, parts: Parts, stored: Stored, earlier: Stored = None
) -> Job:
    """Loads a config's data and returns its job. `stored` and `earlier` are as for `load`."""
    metric = metrics.find(str(config.metric))
    if config.learner is None and "learner" not in parts:
        raise InputError("This config names no learner. Pass your own as the argument `learner`.")
    data = load(config, stored, earlier)
    config, corpus, arrays = data.config, data.corpus, data.learner_arrays
    if config.learner and not stored:
        config.spec.check_data(corpus)
    experiment = _make_experiment(data, kernels, parts, metric)
    notes = (*data.notes, *_notes_on_test_sizes(experiment))
    _log_what_was_read(data, notes, is_stored=bool(stored))

    texts = answers.Texts(corpus.all_words, data.sources, data.test_order, str(config.metric))
    illustrate = functools.partial(config.spec.illustrations, arrays)
    # The authors of a locked benchmark keep its test lines off the web, so results quote none.
    may_quote = not (config.dataset and SOURCES[config.dataset].locked)
    return Job(
        config,
        experiment,
        chunk=10 if config.model else Job.chunk,
        can_shard=experiment.line_groups is not None,
        describe=functools.partial(answers.describe, texts, illustrate, may_quote),
        answers=functools.partial(answers.answers, texts),
        remarks=functools.partial(notes_on_marks, config.tokenizer.ignores),
        test_set=_test_set(config, data.sources.written["test"]),
        data_use=functools.partial(_data_use, data),
        layout=("command_vocabulary", "target_vocabulary", *arrays),
        checksums=data.checksums,
        rescored=("test",),
        manifest=data.manifest,
        hints={"limit": corpus.train.targets.tokens.shape[1] + 1, **data.hints},
        arrays=_checkpoint_arrays(data),
        notes=notes,
        tracers={
            "learner": functools.partial(trace_learner, experiment.learner, corpus.train, config)
        },
    )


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
    """Returns the jaxpr of a learner's three methods. The runner hashes it to detect an edit."""

    def use_learner(key: Any, episode: Episode) -> Any:
        params, (support, queries) = learner.init(key, episode), episode
        limit = train.targets.tokens.shape[1] + 1
        prediction = learner.predict(params, support, queries.commands, limit)
        return learner.loss(key, params, episode), prediction

    return jax.make_jaxpr(use_learner)(key, episode_like(train, config))


def episode_like(train: Examples, config: MetaConfig) -> Episode:
    """Returns a dummy episode that has the shapes of a training episode."""

    def repeat_first_line(count: int) -> Examples:
        return jax.tree.map(lambda x: x[np.zeros(count, int)], train)

    return Episode(repeat_first_line(config.support_size), repeat_first_line(config.query_size))


def _make_experiment(
    data: LoadedData, kernels: str, parts: Parts, metric: metrics.Metric
) -> MetaExperiment:
    config, corpus, sources = data.config, data.corpus, data.sources
    vocabularies = corpus.command_vocabulary, corpus.target_vocabulary
    learner, attributes = make_learner(config, vocabularies, kernels, parts, data.learner_arrays)
    targets = [" ".join(target) for _, target in sources.written["test"].pairs]
    metrics.check_fits(str(config.metric), targets)
    # Exact match compares ids on the device. Every other metric needs text, on the host.
    text_metric = answers.TextMetric(metric, corpus.all_words[1], sources.detokenizer)
    other_sets = {
        name: make_examples(sorted(lines), *corpus.all_words)
        for name, lines in [("dev", sources.dev), ("in_distribution", sources.in_distribution)]
        if lines
    }
    original_pool = None
    if data.generated:
        original_lines = make_examples(sorted(data.own_lines), *vocabularies)
        original_pool = make_pool(original_lines, corpus.sizes[0])
    writing: dict[str, Any] = {}
    if config.writes_new_words or data.views.notation:
        words, tokens = corpus.all_words
        lines = [*sources.train, *sources.test, *sources.in_distribution]
        writing = {
            "writer": Writer(words, corpus.target_vocabulary, tokens, data.views.stored),
            "limit": max(len(target) for _, target in [*lines, *data.generated]) + 2,
        }
    line_groups, train_samples = None, MetaExperiment.train_samples
    if config.model:
        writing["limit"] += _SPELLING_ROOM
        learner, line_groups = _fit_to_text(learner, data)
        train_samples = _PRETRAINED_TRAIN_SAMPLES
    return MetaExperiment.create(
        corpus,
        data.family,
        learner,
        config.steps,
        last_step_tasks=config.episodes % config.tasks_per_step or None,
        parallel=kernels == "fused",
        pool=data.pool,
        own_pool=original_pool,
        line_groups=line_groups,
        usual_widths=usual_widths(corpus.train) if config.learner and not config.model else None,
        learner_attributes=attributes,
        optimizer=parts.get("optimizer", optax.adam),
        decay_step=round(config.decay_after * config.steps),
        test_sizes=_test_sizes(data),
        reads_support=config.memory or config.learner is None,
        judge=None if config.metric == "exact" else text_metric,
        train_samples=config.eval_samples or train_samples,
        test_samples=config.eval_samples,
        **other_sets,
        **writing,
        **{name: getattr(config, name) for name in _EXPERIMENT_SETTINGS},
    )


def _fit_to_text(learner: Learner, data: LoadedData) -> tuple[Learner, Any]:
    """Sizes a pretrained model's arrays, and returns it with its groups of training lines."""
    config, corpus, sources = data.config, data.corpus, data.sources
    scored = [*sources.test, *sources.dev, *sources.in_distribution]
    commands, targets = zip(*corpus.decode(corpus.train), *data.views.read(scored), strict=True)
    learner = config.spec.for_lines(learner, corpus.all_words[0], commands, targets)
    return config.spec.for_training(learner, corpus.train, config.query_size)


def _test_sizes(data: LoadedData) -> tuple[int, int]:
    """Returns the size of a test support, and the number of test commands that share it."""
    config, sources = data.config, data.sources
    if config.test_support != "safe":
        return config.support_size, config.query_size
    longest = max(len(command) for command, _ in [*sources.test, *sources.in_distribution])
    return safe_sizes(data.pool, longest, config.support_size, config.query_size)


def _notes_on_test_sizes(experiment: MetaExperiment) -> Iterator[str]:
    sizes = experiment.test_sizes
    if sizes and sizes != (experiment.support_size, experiment.query_size):
        yield (
            f"Testing uses a support size of {sizes[0]} and a query size of {sizes[1]}, so that "
            "each support can contain every word of its queries."
        )


def _log_what_was_read(data: LoadedData, notes: Sequence[str], is_stored: bool) -> None:
    """Shows how the data was understood, so that the user can stop a mistaken run early."""
    config = data.config
    for files, lines in [
        (None if is_stored else config.train, data.sources.train),
        (config.test, data.sources.test),
    ]:
        if files:
            command, target = (
                textwrap.shorten(" ".join(side), 150, placeholder=" …") for side in lines[0]
            )
            message = "The first pair of %s was read as: command %r, target %r"
            _log.info(message, file_names(files), command, target)
    is_scan = not (config.test or config.dataset)
    if not is_scan or config.augment or data.learner_arrays or config.finds_groups:
        for note in notes:
            _log.info("%s", note)


def _test_set(config: MetaConfig, written: Lines) -> TestSet:
    cases = written.cases and [case or NO_CASE for case in written.cases]
    ids, metric = pair_ids(written.pairs), str(config.metric)
    return TestSet.of(ids, cases, metric, config.tokenizer.ignores)


def _data_use(data: LoadedData) -> DataUse:
    """Identifies the pairs that the run trains, selects and tests on, for the leak checks.

    Pairs are identified after tokenization, so that two spellings of a pair count as the same pair.
    """

    def ids(lines: Iterable[Pair]) -> dict[str, np.ndarray]:
        return {"pairs": as_numbers(pair_ids(lines))}

    return DataUse(
        trained=ids(set(data.sources.train)),
        generated=ids(data.generated),
        selected=ids(set(data.sources.dev) if data.config.keep_best else ()),
        tested=ids(data.sources.test),
    )


def _checkpoint_arrays(data: LoadedData) -> dict[str, np.ndarray]:
    """Returns the data that a stored run needs to predict, and to be scored again."""
    config, train, written = data.config, data.corpus.train, data.sources.written
    arrays = {
        "support_commands": np.asarray(train.commands.tokens),
        "support_targets": np.asarray(train.targets.tokens),
    }
    # The original training lines cannot be recovered from the ids above if pairs were added to
    # them, or if the tokenizer or a notation changed their text.
    if config.augment or data.generated or config.tokenizer != Tokenizer() or data.views.notation:
        arrays["train_lines"] = to_array(written["train"])
    if InMemory.is_placeholder(config.test):
        arrays["test_lines"] = to_array(written["test"])
    if config.dev:
        arrays["dev_lines"] = to_array(written["dev"])
    return {**arrays, **data.learner_arrays}
