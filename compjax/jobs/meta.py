"""A meta config as a job."""

import functools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optax

from compjax.config import MetaConfig
from compjax.config.meta import AUTO, OURS
from compjax.data import pairs
from compjax.data.pairs import END, Words
from compjax.errors import InputError
from compjax.jobs import language
from compjax.jobs.parts import Parts
from compjax.meta.align import AlignAndCopy
from compjax.meta.audit import exposure
from compjax.meta.corpus import Examples, Pool
from compjax.meta.episodes import check_support
from compjax.meta.evaluate import EvalData, Evaluator
from compjax.meta.exposure import make_catalogues
from compjax.meta.fit import FitLatent
from compjax.meta.seq2seq import MetaSeq2Seq
from compjax.meta.train import Learner, Trainer
from compjax.meta.translator import Translator
from compjax.runs.job import Findings, Job

NUMERICS = 1
MAX_GLOSSARY = 25_000_000
_TRAIN_SAMPLES = 2_000
_ERRORS = 8
_log = logging.getLogger(__name__)


def make_learner(config: MetaConfig, words: Words, tokens: Words, tuned: bool) -> Learner:
    sizes, shape = (len(words) + 1, len(tokens) + 1), (config.width, config.layers)
    if config.learner not in OURS:
        rest = ["dropout", "memory", "attention", "support_loss"]
        return MetaSeq2Seq(*sizes, *shape, **{n: getattr(config, n) for n in rest}, tuned=tuned)
    if len(words) * len(tokens) > MAX_GLOSSARY:
        raise InputError(
            f"--learner {config.learner} keeps a table of words by tokens, and {len(words):,} by "
            f"{len(tokens):,} is past its limit of {MAX_GLOSSARY:,} entries."
        )
    shared = sizes[0], Translator(sizes[1], config.role_size, *shape, tuned), config.role_penalty
    if config.learner == "align":
        return AlignAndCopy(*shared, config.support_loss)
    return FitLatent(*shared, config.support_loss, config.fit_steps, config.fit_rate)


def check_supports(config: MetaConfig, pool: Pool, test: Examples | None) -> None:
    for kind, half in [(config.train_support, pool.examples), (config.test_support, test)]:
        if half is not None:
            query_words = config.query_size * (int(np.max(half.commands.lengths)) - 1)
            check_support(pool, kind, config.support_size, query_words)


def _describe(words: Words, tokens: Words, parts: Sequence[dict[str, Any]]) -> Findings:
    (items,) = parts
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


def build(
    config: MetaConfig,
    tuned: bool,
    manifest: Mapping[str, Any] | None = None,
    parts: Parts | None = None,
) -> Job:
    """With the `manifest` of a stored training, its lexicon is used rather than a file."""
    parts = parts or {}
    data, test, described, checksums, _, notes = language.load(
        config, manifest["lexicon"] if manifest else None
    )
    check_supports(config, data.pool, test)
    is_new = config.split is None or AUTO in (config.command_words, config.target_words)
    for note in notes * is_new:  # while there is still time to stop
        _log.info("%s", note)
    words, tokens = described["command_vocabulary"], described["target_vocabulary"]
    trainer = Trainer(
        parts.get("learner") or make_learner(config, words, tokens, tuned),
        config.train_support,
        config.support_size,
        config.query_size,
        parts.get("optimizer", optax.adam),
    )
    samples = (
        config.eval_samples or _TRAIN_SAMPLES,
        min(config.eval_samples or test.size, test.size),
    )
    limit = max(half.targets.tokens.shape[1] for half in (data.pool.examples, test)) + 1
    return Job(
        config=config,
        trainer=trainer,
        train_data=data,
        train_hyper={
            "learning_rate": config.learning_rate,
            "decay": config.decay,
            "decay_step": round(config.decay_after * config.episodes),
            "clip_norm": config.clip_norm,
        },
        steps=config.episodes,
        chunk=50,
        evaluator=Evaluator(
            trainer, config.test_support, *samples, limit, config.mismatched_support
        ),
        eval_data=EvalData(data, test, make_catalogues(test)),
        eval_hyper={"episodes": config.episodes},
        describe=functools.partial(_describe, words, tokens),
        numerics=NUMERICS,
        checksums=checksums,
        manifest=described | {"limit": limit},
        arrays={
            "support_commands": np.asarray(data.pool.examples.commands.tokens),
            "support_targets": np.asarray(data.pool.examples.targets.tokens),
        },
        notes=notes,
    )


def audit(config: MetaConfig) -> dict[str, Any]:
    """The family's size, and how much of the test set it can show in training."""
    (pool, family), test, described, _, overlap, notes = language.load(config)
    return {
        "tasks": described["tasks"],
        **exposure(pool.examples, test, family),
        "train_examples": pool.examples.size,
        "test_examples": test.size,
        **overlap,
        "notes": list(notes),
    }
