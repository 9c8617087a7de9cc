"""A meta config as a job. Names become ids here, so that `compjax.meta` never sees a word."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from compjax.config import MetaConfig
from compjax.config.fields import Groups
from compjax.data import lexicon as lexicons
from compjax.data import pairs, scan
from compjax.data.pairs import Words
from compjax.errors import InputError, nearest
from compjax.meta.audit import exposure
from compjax.meta.corpus import make_corpus
from compjax.meta.episodes import check_support
from compjax.meta.evaluate import EvalData, Evaluator
from compjax.meta.family import count_tasks, make_family
from compjax.meta.seq2seq import MetaSeq2Seq
from compjax.meta.train import TrainData, Trainer
from compjax.runs.job import Job

NUMERICS = 1
_TRAIN_SAMPLES = 2_000


@dataclasses.dataclass(frozen=True)
class _Side:
    """The vocabulary of the commands, or of the targets."""

    name: str
    words: Words
    trained: Words

    def find(self, word: str, where: str) -> str:
        found = word if word in self.trained else scan.PAPER_NAMES.get(word, word)
        if found not in self.trained:
            hint = nearest(word, self.trained)
            raise InputError(f"{where}: no training {self.name} has the word {word!r}.{hint}")
        return found

    def groups(self, given: Groups) -> list[list[str]]:
        where = f"--{self.name}-words"
        verbs = [word for word in self.trained if word in scan.VERBS]
        keywords = {"all": list(self.trained), "verbs": verbs, "none": []}

        def expand(word: str) -> list[str]:
            if word in keywords:
                return keywords[word]
            return [self.find(word.removeprefix("word:"), where)]

        groups = [sorted({word for item in group for word in expand(item)}) for group in given]
        for word, count in Counter(word for group in groups for word in group).items():
            if count > 1:
                raise InputError(f"{where}: {word!r} stands in more than one group.")
        return [group for group in groups if group]

    def ids(self, groups: list[list[str]]) -> list[list[int]]:
        ids = pairs.word_ids(self.words)
        return [[ids[word] for word in group] for group in groups]


def _read_lexicon(path: str, commands: _Side, targets: _Side) -> dict[str, str]:
    lexicon: dict[str, str] = {}
    for number, word, token in lexicons.read(path):
        where = f"{path}, line {number}"
        word, token = commands.find(word, where), targets.find(token, where)
        if lexicon.get(word) != token and (word in lexicon or token in lexicon.values()):
            raise InputError(f"{where}: {word!r} or {token!r} is already paired with another.")
        lexicon[word] = token
    return lexicon


def _describe(words: Words, tokens: Words, examples: dict[str, np.ndarray]) -> list[dict[str, str]]:
    vocabularies = {"input": words, "target": tokens, "prediction": tokens}
    return [
        {name: pairs.decode(examples[name][row], known) for name, known in vocabularies.items()}
        for row in range(len(examples["input"]))
    ]


def _lexicon_notes(lexicon: Mapping[str, str], groups: list[list[list[str]]]) -> tuple[str, ...]:
    permuted = [{word for group in side if len(group) > 1 for word in group} for side in groups]
    lacking = sorted(permuted[0] - lexicon.keys()) + sorted(permuted[1] - set(lexicon.values()))
    if not lacking:
        return ()
    return (f"The lexicon lacks {', '.join(lacking)}: no task that moves one is held out.",)


def build(config: MetaConfig, tuned: bool, manifest: Mapping[str, Any] | None = None) -> Job:
    """With the `manifest` of a stored training, its lexicon is used rather than a file."""
    split = scan.load(config.split)
    commands, targets = (
        _Side(
            name,
            pairs.vocabulary(pair[side] for half in split for pair in half),
            pairs.vocabulary(pair[side] for pair in split.train),
        )
        for side, name in enumerate(["command", "target"])
    )
    groups = [commands.groups(config.command_words), targets.groups(config.target_words)]
    if manifest:
        lexicon = manifest["lexicon"]
    elif config.lexicon is not None:
        lexicon = _read_lexicon(config.lexicon, commands, targets)
    else:
        lexicon = lexicons.induce(split.train)
    lexicon = dict(sorted(lexicon.items()))
    sizes = len(commands.words) + 1, len(targets.words) + 1
    (words,), (tokens,) = commands.ids([list(lexicon)]), targets.ids([list(lexicon.values())])
    meanings = dict(zip(words, tokens, strict=True))
    family = make_family(
        sizes, commands.ids(groups[0]), targets.ids(groups[1]), meanings, config.hold_out
    )

    pool, test = make_corpus(split, commands.words, targets.words)
    for kind, half in [(config.train_support, pool.examples), (config.test_support, test)]:
        query_words = config.query_size * (int(np.max(half.commands.lengths)) - 1)
        check_support(pool, kind, config.support_size, query_words)
    shape = ["width", "layers", "dropout", "memory", "attention", "support_loss"]
    learner = MetaSeq2Seq(*sizes, **{name: getattr(config, name) for name in shape}, tuned=tuned)
    trainer = Trainer(learner, config.train_support, config.support_size, config.query_size)
    data = TrainData(pool, family)
    test_samples = min(config.eval_samples or test.size, test.size)
    train_samples = config.eval_samples or _TRAIN_SAMPLES
    checksums = {name: pairs.checksum(half) for name, half in split._asdict().items()}
    checksums["lexicon"] = hashlib.sha256(repr(lexicon).encode()).hexdigest()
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
        evaluator=Evaluator(trainer, config.test_support, train_samples, test_samples),
        eval_data=EvalData(data, test),
        eval_hyper={},
        describe=partial(_describe, commands.words, targets.words),
        numerics=NUMERICS,
        checksums=checksums,
        manifest={
            "command_vocabulary": commands.words,
            "target_vocabulary": targets.words,
            "command_groups": groups[0],
            "target_groups": groups[1],
            "lexicon": lexicon,
            "tasks": count_tasks(family),
        },
        arrays={
            "support_commands": np.asarray(pool.examples.commands.tokens),
            "support_targets": np.asarray(pool.examples.targets.tokens),
        },
        notes=_lexicon_notes(lexicon, groups) if config.hold_out == "meaning" else (),
    )


def audit(config: MetaConfig) -> dict[str, Any]:
    """The family's size, and how much of the test set it can show in training."""
    job = build(config.replace(train_support="uniform", test_support="uniform"), tuned=False)
    (pool, family), test = job.eval_data
    return {
        "tasks": count_tasks(family),
        **exposure(pool.examples, test, family),
        "train_examples": pool.examples.size,
        "test_examples": test.size,
        "notes": list(job.notes),
    }
