"""A meta config as a job."""

import functools
import logging
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax

from compjax.datasets import pairs
from compjax.datasets.pairs import END, Words
from compjax.errors import InputError
from compjax.meta import language
from compjax.meta.config import AUTO, MetaConfig
from compjax.meta.learners import LEARNERS
from compjax.meta.learners.base import Learner, as_learner
from compjax.meta.training import MetaExperiment
from compjax.methods import Parts
from compjax.runner.job import Findings, Job

_ERRORS = 8  # the kinds of error that a result keeps for each seed
_log = logging.getLogger(__name__)


def make_learner(
    config: MetaConfig, sizes: tuple[int, int], kernels: str, parts: Parts
) -> tuple[Learner, dict[str, float]]:
    """The learner, and the attributes of its module that are to be leaves."""
    if config.learner is None:
        return as_learner(parts["learner"]), {}
    spec = LEARNERS[config.learner]
    learner = pkgutil.resolve_name(spec.maker)(config, sizes, kernels)
    return learner, {name: getattr(config, name) for name in spec.traced}


def _describe(words: Words, tokens: Words, batches: Sequence[dict[str, Any]]) -> Findings:
    (items,) = batches
    vocabularies = {"input": words, "target": tokens, "prediction": tokens}
    examples = [
        {name: pairs.decode(items[name][row], known) for name, known in vocabularies.items()}
        for row in range(len(items["input"]))
    ]

    def name(token: int) -> str | None:
        return None if token == END else tokens[token - 1]

    wrong = Counter((a, b) for a, b in items["difference"].tolist() if a != b)
    errors = [
        {"expected": name(a), "predicted": name(b), "count": count}
        for (a, b), count in wrong.most_common(_ERRORS)
    ]
    illustrations = {}
    if items["attention"] is not None:
        commands, targets = (side[0] for side in items["support"])
        asked = examples[0]["input"].split()
        illustrations = {
            "command": np.array(asked),
            "attention": items["attention"][0, : len(asked) + 1],
            "support_commands": np.array([pairs.decode(row, words) for row in commands]),
            "support_targets": np.array([pairs.decode(row, tokens) for row in targets]),
        }
    return Findings(examples, errors, illustrations, {})


def prepare(
    config: MetaConfig, kernels: str, parts: Parts, manifest: Mapping[str, Any] | None
) -> Job:
    """With the `manifest` of a stored training, its lexicon is used rather than a file."""
    if config.learner is None and "learner" not in parts:
        raise InputError("This config names no learner. Give one of your own as `learner`.")
    corpus, family, described, checksums, _, notes = language.load(
        config, manifest["lexicon"] if manifest else None
    )
    learner, attributes = make_learner(config, corpus.sizes, kernels, parts)
    shared = ["train_support", "support_size", "query_size", "learning_rate", "decay", "clip_norm"]
    shared += ["test_support", "mismatched_support"]
    experiment = MetaExperiment.create(
        corpus,
        family,
        learner,
        config.episodes,
        learner_attributes=attributes,
        optimizer=parts.get("optimizer", optax.adam),
        decay_step=round(config.decay_after * config.episodes),
        train_samples=config.eval_samples or MetaExperiment.train_samples,
        test_samples=config.eval_samples,
        **{name: getattr(config, name) for name in shared},
    )
    language.check_supports(config, experiment.pool, corpus.test)
    if config.split is None or AUTO in (config.command_words, config.target_words):
        for note in notes:  # while there is still time to stop
            _log.info("%s", note)

    def use_learner(key: Any, episode: Any) -> Any:
        params, (support, queries) = learner.init(key, episode), episode
        prediction = learner.predict(params, support, queries.commands, experiment.limit)
        return learner.loss(key, params, episode), prediction

    def trace_learner(key: Any) -> Any:
        return jax.make_jaxpr(use_learner)(key, jax.eval_shape(experiment.episode, key))

    return Job(
        config,
        experiment,
        describe=functools.partial(_describe, corpus.command_vocabulary, corpus.target_vocabulary),
        checksums=checksums,
        manifest=described | {"limit": experiment.limit},
        arrays={
            "support_commands": np.asarray(corpus.train.commands.tokens),
            "support_targets": np.asarray(corpus.train.targets.tokens),
        },
        notes=notes,
        tracers={"learner": trace_learner},
    )
