"""A trained meta learner."""

import functools
import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.datasets.files import composed
from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import Examples, Sequences, make_examples
from compjax.datasets.text.pair_files import read_pairs
from compjax.datasets.text.pairs import END, MAX_LENGTH, Words
from compjax.errors import InputError, nearest
from compjax.interface.stored_run import StoredRun, StoredSeed
from compjax.keys import stream
from compjax.meta.config import MetaConfig
from compjax.meta.data.sources import stored_detokenizer
from compjax.meta.job import episode_like, make_learner, trace_learner
from compjax.meta.learners import BEST_WITH_SUPPORT
from compjax.meta.learners.base import Prediction, with_attributes
from compjax.meta.tasks.episodes import Episode, Pool, make_pool, sample_support

_BATCH = 32
_MAX_SUPPORT = 4_096  # as for --support-size
_log = logging.getLogger(__name__)


class MetaRun(StoredRun):
    """One seed of a meta run, from `load_run`. The methods that take `params` are pure.

    Attributes:
        command_vocabulary: The word with the id `i` is entry `i - 1`.
        target_vocabulary: The same for targets.
        grammar: That of `--learner grammar`, or None.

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
        self._detokenizer = stored_detokenizer(config, arrays)
        vocabularies = self.command_vocabulary, self.target_vocabulary
        learner, attributes = make_learner(config, vocabularies, "plain", stored.parts, arrays)
        self._learner: Any = with_attributes(learner, attributes)
        self.grammar = getattr(learner, "grammar", None) if config.learner else None
        sides = (arrays[f"support_{side}"] for side in Examples._fields)
        lines = Examples(*(Sequences(x, (x != END).sum(axis=1, dtype=np.int32) + 1) for x in sides))
        self._pool = make_pool(lines, len(self.command_vocabulary) + 1)
        stored.check_parts({"learner": functools.partial(trace_learner, learner, lines, config)})
        episode = episode_like(lines, config)
        self.params = stored.params(lambda key: self._learner.init(key, episode), config.steps)
        # The most tokens for a word that training has shown.
        self._growth = int(
            np.ceil(((lines.targets.lengths - 1) / (lines.commands.lengths - 1)).max())
        )
        self._jitted = jax.jit(self._decode, static_argnums=4)

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """For each token of the queries' targets, given those before it. Dropout is off."""
        if not hasattr(self._learner, "logits"):
            raise InputError("This run's learner has no method `logits`.")
        return self._learner.logits(params, episode)

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """The loss that training minimized. The key is for its dropout or noise."""
        output = self._learner.loss(key, params, episode)
        return output[0] if isinstance(output, tuple) else output

    def encode(self, examples: Sequence[tuple[str, str]]) -> Examples:
        """Pairs of a command and its target, as arrays for `apply`."""
        split = [(self._words(command), self._words(target)) for command, target in examples]
        for side, known in enumerate([self.command_vocabulary, self.target_vocabulary]):
            _refuse_unknown((pair[side] for pair in split), known)
        return make_examples(split, self.command_vocabulary, self.target_vocabulary)

    def apply(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int | None = None
    ) -> Prediction:
        """Greedy decoding of up to `limit` tokens: by default, enough for these commands."""
        needed = min(self._growth * (commands.tokens.shape[1] - 1), MAX_LENGTH) + 1
        limit = limit or max(self._manifest["limit"], support.targets.tokens.shape[1], needed)
        return self._learner.predict(params, support, commands, limit)

    def predict(
        self, commands: Sequence[str], support: Sequence[tuple[str, str]] | None = None
    ) -> list[str]:
        """The target of each command. A blank one gets a blank answer.

        Text is tokenized by the run's rule, and answers are written as its training targets were.
        It warns of a word that training never had, and of an answer that does not end.

        Args:
            commands: The commands, each as one string.
            support: Pairs of a command and its target, which teach the words' meanings. A new word
                takes the place of an unused permuted one. By default, the support is drawn from the
                training lines as it is for the test.
        """
        return list(map(self._detokenizer, self._answer_tokens(commands, support)))

    def _answer_tokens(
        self, commands: Sequence[str], support: Sequence[tuple[str, str]] | None = None
    ) -> list[Words]:
        if isinstance(commands, str):
            raise InputError("`commands` must be a list of commands, not one string.")
        asked = {place: self._words(text) for place, text in enumerate(commands) if text.strip()}
        words, tokens, shown = self.command_vocabulary, self.target_vocabulary, None
        growth, taught = self._growth, set()
        if support is not None:
            if not self.config.memory and self.config.learner:
                raise InputError(
                    f"This run's learner, {self.config.learner}, reads no support. For one that "
                    f"does, train with --learner {BEST_WITH_SUPPORT}."
                )
            if not 0 < len(support) <= _MAX_SUPPORT:
                raise InputError(
                    f"A support has 1 to {_MAX_SUPPORT:,} pairs, not {len(support):,}."
                )
            lines = [(self._words(command), self._words(target)) for command, target in support]
            given, meant = zip(*lines, strict=True)
            words = _with_new(words, self._manifest["command_groups"], given, [*asked.values()])
            tokens = _with_new(tokens, self._manifest["target_groups"], meant, [])
            shown, taught = make_examples(lines, words, tokens), set(pairs.vocabulary(given))
            growth *= max(map(len, meant)) if max(map(len, given)) == 1 else 1
        words += tuple(sorted(set(pairs.vocabulary(asked.values())) - set(words)))
        trained = set(itertools.compress(self.command_vocabulary, np.diff(self._pool.offsets)[1:]))
        for place, command in asked.items():
            if unknown := sorted(set(command) - trained - taught):
                _log.warning(
                    "Command %d has words not seen in training (%s), so its answer is a guess.%s",
                    place + 1,
                    ", ".join(unknown),
                    nearest(unknown[0], trained),
                )

        def limit_for(length: int) -> int:
            least = max(self._manifest["limit"], shown.targets.tokens.shape[1] if shown else 0)
            if (
                self.grammar and self.grammar.is_complete
            ):  # whose rules may double a target again and again
                return MAX_LENGTH + 1
            return max(least, min(2 * growth * length, MAX_LENGTH) + 1)

        answers: list[Words] = [()] * len(commands)
        places = sorted(asked, key=lambda place: len(asked[place]))
        for start in range(0, len(places), _BATCH):
            batch = [asked[place] for place in places[start : start + _BATCH]]
            ids, lengths = pairs.encode(batch + batch[-1:] * (_BATCH - len(batch)), words)
            ids = np.pad(ids, ((0, 0), (0, -ids.shape[1] % 16)))  # few shapes, few compilations
            arguments = self.params, self._pool, shown, Sequences(ids, lengths)  # type: ignore[arg-type]
            with jax.default_matmul_precision(self.config.matmul_precision):
                found = self._jitted(*arguments, limit_for(ids.shape[1])).tolist()
            for place, row in zip(places[start : start + _BATCH], found, strict=False):
                row = row[: limit_for(len(asked[place]))]
                (answers[place],) = pairs.to_sequences(np.array([row]), tokens)
                if self.grammar and not answers[place]:
                    _log.warning("The grammar has no derivation of command %d.", place + 1)
                if END not in row:
                    _log.warning(
                        "Answer %d did not end, and is cut at %d tokens.", place + 1, len(row)
                    )
        return answers

    def derivation(self, command: str) -> str:
        """The rules behind a command's answer, each under the one whose slot it fills.

        It is empty where the grammar has no part in the answer.
        """
        return self._derivation(command, *self._answer_tokens([command]))

    def _derivation(self, command: str, answer: Words) -> str:
        if self.grammar is None:
            raise InputError("This run's learner has no grammar, so it has no derivations.")
        root = answer and self._learner.derive(self.params, self._words(command), answer)
        return "\n".join("  " * depth + rule for depth, rule, _ in (root.steps() if root else ()))

    def answer(  # type: ignore[override]
        self, inputs: Sequence[str], support: str | Path | None = None, derivation: bool = False
    ) -> list[dict[str, Any]]:
        """A SCAN line serves as well as a bare command, and `support` is a file of pairs."""
        commands = [re.sub(r"(?i)^\s*in:|\sout:.*", "", line).strip() for line in inputs]
        shown = [(" ".join(a), " ".join(b)) for a, b in read_pairs(support)] if support else None
        if shown and len(dict(shown)) < len(set(shown)):
            raise InputError(
                f"{support} gives one command two targets. A support holds one task: of several "
                "episodes, keep one."
            )
        rows = []
        for command, answer in zip(commands, self._answer_tokens(commands, shown), strict=True):
            rows.append({"input": command, "prediction": self._detokenizer(answer)})
            if derivation:
                rules = self._derivation(command, answer)
                rows[-1]["derivation"] = rules or (_no_parse(answer) if command else "")
        return rows

    def _words(self, text: str) -> Words:
        words = self.config.tokenizer(composed(text))
        if not 0 < len(words) <= MAX_LENGTH:
            raise InputError(
                f"A command or a target has 1 to {MAX_LENGTH:,} words, not {len(words):,}."
            )
        return words

    def _decode(
        self, params: PyTree, pool: Pool, support: Examples | None, commands: Sequences, limit: int
    ) -> Array:
        kind, size = self.config.test_support, self.config.support_size
        draw = functools.partial(sample_support, stream(self.key, "test supports"), pool)
        if support is not None or kind != "safe":
            shown = support or draw(commands.tokens, kind, size)
            return self.apply(params, shown, commands, limit).tokens

        def alone(one: Sequences) -> Array:
            """With a support of its own, so that the other commands change nothing."""
            return self.apply(params, draw(one.tokens, kind, size), one, limit).tokens[0]

        return jax.vmap(alone)(jax.tree.map(lambda x: x[:, None], commands))


def _no_parse(answer: Words) -> str:
    if answer:
        return "(no parse gives this answer: it is the network's own)"
    return "(no parse: the grammar cannot derive this command)"


def _refuse_unknown(sequences: Iterable[Words], known: Words) -> None:
    for word in sorted(set(pairs.vocabulary(sequences)) - set(known)):
        raise InputError(f"This run does not know the word {word!r}.{nearest(word, known)}")


def _with_new(
    known: Words, groups: Sequence[Sequence[str]], taught: Sequence[Words], asked: Sequence[Words]
) -> Words:
    """The vocabulary with a support's new words in the places of permuted words that are unused."""
    new = sorted(set(pairs.vocabulary(taught)) - set(known))
    used = set(pairs.vocabulary([*taught, *asked]))
    permuted = [group for group in groups if len(group) > 1]
    spare = [word for word in permuted[0] if word not in used] if len(permuted) == 1 else []
    if len(new) > len(spare):
        raise InputError(
            f"The support has the new word {new[-1]!r}.{nearest(new[-1], known)} A new word takes "
            "the place of an unused one in the run's only permuted group, and none is free."
        )
    renamed = dict(zip(spare, new, strict=False))
    return tuple(renamed.get(word, word) for word in known)
