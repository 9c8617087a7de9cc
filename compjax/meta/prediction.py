"""Answers new commands with the trained learner of a stored meta run."""

import functools
import itertools
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.datasets.files import normalize_unicode
from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import Examples, Sequences, make_examples
from compjax.datasets.text.pair_files import read_pairs
from compjax.datasets.text.pairs import END, MAX_LENGTH, Pair, Words
from compjax.errors import InputError, did_you_mean
from compjax.interface.stored_run import StoredRun, StoredSeed
from compjax.keys import stream
from compjax.meta.config import MetaConfig
from compjax.meta.data.sources import stored_detokenizer
from compjax.meta.job import episode_like, make_learner, trace_learner
from compjax.meta.learners import BEST_WITH_SUPPORT
from compjax.meta.learners.base import Prediction, with_attributes
from compjax.meta.notations.views import Views
from compjax.meta.outputs import copied_words
from compjax.meta.tasks.episodes import Episode, Pool, make_pool, sample_support

_BATCH = 32
_MAX_SUPPORT = 4_096  # This is also the limit of --support-size.
_log = logging.getLogger(__name__)


class _Context(NamedTuple):
    """What one call of `predict` decodes with.

    Attributes:
        support: The user's support, or None to draw supports from the training lines.
        words: The command vocabulary, with the support's new words in it.
        tokens: The target vocabulary, with the support's new tokens in it.
        support_words: The words of the user's support commands.
        tokens_per_word: The most target tokens to expect for each word of a command.
    """

    support: Examples | None
    words: Words
    tokens: Words
    support_words: set[str]
    tokens_per_word: int


class MetaRun(StoredRun):
    """One seed of a meta run, as `load_run` returns it. The methods that take `params` are pure.

    Attributes:
        command_vocabulary: The command words. The word with the id `i` is entry `i - 1`.
        target_vocabulary: The target tokens, numbered in the same way.
        grammar: The grammar that the learner induced, or None if the learner has no grammar.
        notation: The notation whose tree views the learner trained on, or None. If there is one,
            `target_vocabulary`, `encode`, `apply` and `logits` deal in views, and `predict` writes
            them back.

    Examples:
        >>> import compjax
        >>> config = compjax.meta_config(width=8, episodes=4, query_size=4, eval_samples=10)
        >>> result = compjax.run(config, out="runs/tiny", kernels="plain", progress=False)
        >>> run = compjax.load_run("runs/tiny")
        >>> examples = run.encode([("jump twice", "I_JUMP I_JUMP")])
        >>> import jax
        >>> jax.jit(run.logits)(run.params, compjax.Episode(examples, examples)).shape
        (1, 3, 7)
    """

    config: MetaConfig

    def __init__(self, stored: StoredSeed) -> None:
        super().__init__(stored)
        self._manifest, config = stored.manifest, self.config
        self.command_vocabulary: Words = tuple(self._manifest["command_vocabulary"])
        self.target_vocabulary: Words = tuple(self._manifest["target_vocabulary"])
        arrays: dict[str, Any] = stored.arrays()
        self._views = Views.from_arrays(arrays)
        self.notation = self._views.notation
        self._detokenizer = stored_detokenizer(config, arrays)
        vocabularies = self.command_vocabulary, self.target_vocabulary
        kernels = "plain"
        if config.model:  # A folder's path may be relative to where the run was started.
            there = Path(self._manifest["started_in"], config.model)
            config = config.replace(model=there) if there.is_dir() else config
            kernels = "auto"
        learner, attributes = make_learner(config, vocabularies, kernels, stored.parts, arrays)
        self._learner: Any = with_attributes(learner, attributes)
        # Prediction passes these as arguments, because a pretrained model is too large a constant.
        self._bare_learner, self._attributes = learner, jax.device_put(attributes)
        self.grammar = getattr(learner, "grammar", None) if config.learner else None
        sides = (arrays[f"support_{side}"] for side in Examples._fields)
        lines = Examples(*(Sequences(x, (x != END).sum(axis=1, dtype=np.int32) + 1) for x in sides))
        self._pool = make_pool(lines, len(self.command_vocabulary) + 1)
        stored.check_parts({"learner": functools.partial(trace_learner, learner, lines, config)})
        episode = episode_like(lines, config)
        self.params = stored.params(lambda key: self._learner.init(key, episode), config.steps)
        ratios = (lines.targets.lengths - 1) / (lines.commands.lengths - 1)
        self._tokens_per_word = int(np.ceil(ratios.max()))
        self._jitted_decode = jax.jit(self._decode, static_argnames=["limit", "learner"])

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """Returns the logits for each token of the queries' targets, given the tokens before it.

        Dropout is off.
        """
        if not hasattr(self._learner, "logits"):
            raise InputError("This run's learner has no method `logits`.")
        return self._learner.logits(params, episode)

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """Returns the loss that training minimized. The key drives any dropout or noise."""
        output = self._learner.loss(key, params, episode)
        return output[0] if isinstance(output, tuple) else output

    def encode(self, examples: Sequence[tuple[str, str]]) -> Examples:
        """Turns pairs of a command and its target into arrays for `apply`, `logits` and `loss`."""
        lines = [(self._tokenize(command), self._tokenize(target)) for command, target in examples]
        lines = list(self._views.read(lines))
        for side, known in enumerate([self.command_vocabulary, self.target_vocabulary]):
            _refuse_unknown((pair[side] for pair in lines), known)
        return make_examples(lines, self.command_vocabulary, self.target_vocabulary)

    def apply(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int | None = None
    ) -> Prediction:
        """Decodes up to `limit` tokens greedily. The default limit is enough for these commands."""
        needed = min(self._tokens_per_word * (commands.tokens.shape[1] - 1), MAX_LENGTH) + 1
        limit = limit or max(self._manifest["limit"], support.targets.tokens.shape[1], needed)
        return self._learner.predict(params, support, commands, limit)

    def predict(
        self, commands: Sequence[str], support: Sequence[tuple[str, str]] | None = None
    ) -> list[str]:
        """Returns the predicted target of each command. A blank command gets a blank answer.

        Commands are tokenized as in training, and answers are written in the style of the training
        targets. A warning is logged for a word that never appeared in training, unless the answer
        copies it, and for an answer that does not end.

        Args:
            commands: The commands, each as one string.
            support: Pairs of a command and its target, from which the learner reads what words
                mean. They may introduce new words, each of which takes the place of a permuted word
                that is not in use. By default, the support is drawn from the training lines as it
                is for the test.
        """
        return [self._text(*each) for each in self._outputs(commands, support)]

    def _text(self, command: Words, output: Words) -> str:
        return self._detokenizer(self._views.write(command, output))

    def _outputs(
        self, commands: Sequence[str], support: Sequence[tuple[str, str]] | None = None
    ) -> list[Pair]:
        """Returns the words of each command, and the tokens that the learner writes for it."""
        if isinstance(commands, str):
            raise InputError("`commands` must be a list of commands, not one string.")
        asked = {index: self._tokenize(text) for index, text in enumerate(commands) if text.strip()}
        context = self._context(support, list(asked.values()))
        # Unknown words get ids beyond the end of the vocabulary.
        unknown = sorted(set(pairs.vocabulary(asked.values())) - set(context.words))
        context = context._replace(words=(*context.words, *unknown))

        answers: list[Words] = [()] * len(commands)
        learner = None
        if asked and self.config.model:
            lines = context.words, list(asked.values()), ()
            learner = self.config.spec.for_lines(self._bare_learner, *lines)
        by_length = sorted(asked, key=lambda index: len(asked[index]))
        for start in range(0, len(by_length), _BATCH):
            indices = by_length[start : start + _BATCH]
            rows = self._decode_batch([asked[index] for index in indices], context, learner)
            for index, row in zip(indices, rows, strict=True):
                answers[index] = copied_words(np.array(row), context.tokens, asked[index])
                if self.grammar and not answers[index]:
                    _log.warning("The grammar has no derivation of command %d.", index + 1)
                if END not in row:
                    _log.warning(
                        "Answer %d did not end, and is cut at %d tokens.", index + 1, len(row)
                    )
        if not self.config.model:  # A pretrained model can read any word.
            self._warn_of_unknown_words(asked, answers, context.support_words)
        return [(asked.get(index, ()), answer) for index, answer in enumerate(answers)]

    def _context(
        self, support: Sequence[tuple[str, str]] | None, asked: Sequence[Words]
    ) -> _Context:
        """Checks and encodes the user's support, if there is one."""
        words, tokens = self.command_vocabulary, self.target_vocabulary
        if support is None:
            return _Context(None, words, tokens, set(), self._tokens_per_word)
        if not self.config.memory and self.config.learner:
            raise InputError(
                f"This run's learner, {self.config.learner}, reads no support. To use a support, "
                f"train with --learner {BEST_WITH_SUPPORT}."
            )
        if not 0 < len(support) <= _MAX_SUPPORT:
            raise InputError(
                f"A support must have 1 to {_MAX_SUPPORT:,} pairs, not {len(support):,}."
            )
        lines = [(self._tokenize(command), self._tokenize(target)) for command, target in support]
        lines = list(self._views.read(lines))
        commands, targets = zip(*lines, strict=True)
        words = _with_new_words(words, self._manifest["command_groups"], commands, asked)
        tokens = _with_new_words(tokens, self._manifest["target_groups"], targets, [])
        tokens_per_word = self._tokens_per_word
        if max(map(len, commands)) == 1:
            # A support of one-word examples may define a word as several tokens.
            tokens_per_word *= max(map(len, targets))
        examples = make_examples(lines, words, tokens)
        return _Context(examples, words, tokens, set(pairs.vocabulary(commands)), tokens_per_word)

    def _warn_of_unknown_words(
        self, asked: Mapping[int, Words], answers: Sequence[Words], support_words: set[str]
    ) -> None:
        line_counts = np.diff(self._pool.offsets)[1:]
        trained = set(itertools.compress(self.command_vocabulary, line_counts))
        tokens = set(self.target_vocabulary)
        for index, command in asked.items():
            copied = set(answers[index]) - tokens
            if unknown := sorted(set(command) - trained - support_words - copied):
                _log.warning(
                    "Command %d has words not seen in training (%s), so its answer is a guess.%s",
                    index + 1,
                    ", ".join(unknown),
                    did_you_mean(unknown[0], trained),
                )

    def _decode_batch(
        self, commands: list[Words], context: _Context, learner: Any
    ) -> list[list[int]]:
        """Returns the predicted ids for up to `_BATCH` commands."""
        # The batch is padded to one of a few shapes, so that few programs are compiled.
        padded = commands + commands[-1:] * (_BATCH - len(commands))
        ids, lengths = pairs.encode(padded, context.words)
        ids = np.pad(ids, ((0, 0), (0, -ids.shape[1] % 16)))
        batch = Sequences(ids, lengths)  # type: ignore[arg-type]
        limit = self._limit(ids.shape[1], context)
        with jax.default_matmul_precision(self.config.matmul_precision):
            arrays = self.params, self._attributes, self._pool, context.support, batch
            rows = self._jitted_decode(*arrays, limit, learner)
        # Each answer is cut at its own limit, so that it does not depend on the other commands.
        return [
            row[: self._limit(len(command), context)]
            for command, row in zip(commands, rows.tolist(), strict=False)
        ]

    def _limit(self, command_length: int, context: _Context) -> int:
        """Returns the most tokens to decode for a command of this length."""
        if self.grammar and self.grammar.is_complete:
            return MAX_LENGTH + 1  # A grammar's rules may double a target again and again.
        support_width = context.support.targets.tokens.shape[1] if context.support else 0
        generous = min(2 * context.tokens_per_word * command_length, MAX_LENGTH) + 1
        return max(self._manifest["limit"], support_width, generous)

    def derivation(self, command: str) -> str:
        """Returns the grammar rules that produce a command's answer, one on each line.

        Each rule is indented below the rule whose slot it fills. The text is empty if the grammar
        did not produce the answer.
        """
        return self._derivation(*self._outputs([command])[0])

    def _derivation(self, command: Words, answer: Words) -> str:
        if self.grammar is None:
            raise InputError("This run's learner has no grammar, so it has no derivations.")
        root = answer and self._learner.derive(self.params, command, answer)
        return "\n".join("  " * depth + rule for depth, rule, _ in (root.steps() if root else ()))

    def diagnose(self, command: str, target: str) -> dict[str, Any]:
        """Returns the `cause` for which the grammar may miss a pair, and what it `lacked`."""
        if self.grammar is None:
            raise InputError("This run's learner has no grammar, so it has no derivations.")
        (pair,) = self._views.read([(self._tokenize(command), self._tokenize(target))])
        cause, lacked = self._learner.diagnose(*pair)
        return {"cause": cause, "lacked": list(lacked)}

    def mistakes(self) -> list[dict[str, str]]:
        """Returns the training lines that the grammar took for mistakes, and what it derives."""
        return [
            {
                "input": " ".join(x),
                "target": self._text(x, given),
                "derived": self._text(x, derived),
            }
            for x, given, derived in (self.grammar.mistakes if self.grammar else ())
        ]

    def answer(  # type: ignore[override]
        self, inputs: Sequence[str], support: str | Path | None = None, derivation: bool = False
    ) -> list[dict[str, Any]]:
        """Returns the rows that `compjax predict` prints.

        Args:
            inputs: Commands, or whole SCAN lines of the form `IN: command OUT: target`.
            support: The path of a file of pairs, to use as the support.
            derivation: Whether to add the grammar rules that produce each answer.
        """
        commands = [re.sub(r"(?i)^\s*in:|\sout:.*", "", line).strip() for line in inputs]
        examples = _read_support(support) if support else None
        rows = []
        for command, (words, answer) in zip(
            commands, self._outputs(commands, examples), strict=True
        ):
            rows.append({"input": command, "prediction": self._text(words, answer)})
            if derivation:
                rules = self._derivation(words, answer)
                rows[-1]["derivation"] = rules or (_no_parse(answer) if command else "")
        return rows

    def _tokenize(self, text: str) -> Words:
        words = self.config.tokenizer(normalize_unicode(text))
        if not 0 < len(words) <= MAX_LENGTH:
            raise InputError(
                f"A command or a target must have 1 to {MAX_LENGTH:,} words, not {len(words):,}."
            )
        return words

    def _decode(
        self,
        params: PyTree,
        attributes: dict[str, Any],
        pool: Pool,
        support: Examples | None,
        commands: Sequences,
        limit: int,
        learner: Any,
    ) -> Array:
        """Returns the predicted ids. Without a support, it draws one of the kind that tests use."""
        kind, size = self.config.test_support, self.config.support_size
        predict = with_attributes(learner or self._bare_learner, attributes).predict
        draw = functools.partial(sample_support, stream(self.key, "test supports"), pool)
        if support is not None or kind != "safe":
            shared = support or draw(commands.tokens, kind, size)
            return predict(params, shared, commands, limit).tokens

        def decode_alone(command: Sequences) -> Array:
            """Draws a safe support for one command, so that other commands cannot affect it."""
            return predict(params, draw(command.tokens, kind, size), command, limit).tokens[0]

        return jax.vmap(decode_alone)(jax.tree.map(lambda x: x[:, None], commands))


def _read_support(path: str | Path) -> list[tuple[str, str]]:
    examples = [(" ".join(command), " ".join(target)) for command, target in read_pairs(path)]
    if len(dict(examples)) < len(set(examples)):
        raise InputError(
            f"{path} gives one command two targets. A support must show a single task, so if the "
            "file holds several episodes, keep only one of them."
        )
    return examples


def _no_parse(answer: Words) -> str:
    """Returns what is shown in place of a derivation for an answer that has none."""
    if answer:
        return "(no parse gives this answer: the network wrote it without the grammar)"
    return "(no parse: the grammar cannot derive this command)"


def _refuse_unknown(sequences: Iterable[Words], known: Words) -> None:
    for word in sorted(set(pairs.vocabulary(sequences)) - set(known)):
        raise InputError(f"This run does not know the word {word!r}.{did_you_mean(word, known)}")


def _with_new_words(
    known: Words, groups: Sequence[Sequence[str]], support: Sequence[Words], asked: Sequence[Words]
) -> Words:
    """Returns a vocabulary in which the support's new words replace unused permuted words.

    The learner has been trained to look up a permuted word's meaning in the support, so a new word
    can borrow the id of such a word. If there are several groups, it is unclear which group the new
    word belongs to, and no id is lent.
    """
    new = sorted(set(pairs.vocabulary(support)) - set(known))
    used = set(pairs.vocabulary([*support, *asked]))
    permuted = [group for group in groups if len(group) > 1]
    spare = [word for word in permuted[0] if word not in used] if len(permuted) == 1 else []
    if len(new) > len(spare):
        raise InputError(
            f"The support has the new word {new[-1]!r}.{did_you_mean(new[-1], known)} "
            "A new word must "
            "replace a permuted word that the support and the commands do not use, and none is "
            "free. The run must also have exactly one group of permuted words."
        )
    renamed = dict(zip(spare, new, strict=False))
    return tuple(renamed.get(word, word) for word in known)
