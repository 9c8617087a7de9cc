"""A trained meta learner."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree

from compjax.config import MetaConfig
from compjax.data import pairs
from compjax.data.files import composed
from compjax.data.pairs import END, MAX_LENGTH, Words
from compjax.errors import InputError, nearest
from compjax.jobs.meta import make_learner
from compjax.jobs.parts import Parts
from compjax.meta.corpus import Examples, Sequences, make_examples, make_pool
from compjax.meta.episodes import Episode, sample_support
from compjax.meta.train import Prediction
from compjax.runs.files import read_arrays
from compjax.runs.loop import seed_key
from compjax.runs.store import RunDir
from compjax.trained.params import load_params
from compjax.training import stream

_BATCH = 32
_MAX_SUPPORT = 4_096


class MetaRun:
    """One seed of a meta run, from `load_run`.

    Attributes:
        config: The run's settings.
        params: The trained parameters.
        command_vocabulary: The word with the id `i` is entry `i - 1`.
        target_vocabulary: The same for targets.
    """

    def __init__(
        self,
        source: RunDir,
        manifest: Mapping[str, Any],
        config: MetaConfig,
        seed: int,
        parts: Parts,
    ) -> None:
        self.config, self._manifest, self._key = config, manifest, seed_key(seed)
        self.command_vocabulary: Words = tuple(manifest["command_vocabulary"])
        self.target_vocabulary: Words = tuple(manifest["target_vocabulary"])
        vocabularies = self.command_vocabulary, self.target_vocabulary
        self._learner = parts.get("learner") or make_learner(config, *vocabularies, tuned=False)
        stored = read_arrays(source.path / "checkpoint" / "data.npz")
        if not stored:
            raise InputError(f"{source.path} lacks checkpoint/data.npz.")
        sides = (stored[f"support_{side}"] for side in Examples._fields)
        lines = Examples(*(Sequences(x, (x != END).sum(axis=1, dtype=np.int32) + 1) for x in sides))
        self._pool = make_pool(lines, len(self.command_vocabulary))
        self._limit = manifest.get("limit", lines.targets.tokens.shape[1] + 1)
        sizes = config.support_size, config.query_size
        episode = Episode(*(lines.take(np.zeros(size, int)) for size in sizes))
        self.params = load_params(
            source, seed, config.episodes, lambda key: self._learner.init(key, episode)
        )
        self._jitted = jax.jit(self._answer)

    def encode(self, examples: Sequence[tuple[str, str]]) -> Examples:
        """Pairs of a command and its target, as arrays for `apply`."""
        split = [(_words(command), _words(target)) for command, target in examples]
        for side, known in enumerate([self.command_vocabulary, self.target_vocabulary]):
            _refuse_unknown((pair[side] for pair in split), known)
        return make_examples(split, self.command_vocabulary, self.target_vocabulary)

    def apply(self, params: PyTree, support: Examples, commands: Sequences) -> Prediction:
        """Greedy decoding, as a pure function."""
        limit = max(self._limit, support.targets.tokens.shape[1])
        return self._learner.predict(params, support, commands, limit)

    def predict(
        self, commands: Sequence[str], support: Sequence[tuple[str, str]] | None = None
    ) -> list[str]:
        """The target of each command.

        Args:
            commands: Each with its words parted by spaces.
            support: Pairs of a command and its target, which teach the words' meanings. A new word
                takes the place of an unused permuted one. By default, the support is drawn from the
                training lines as it is for the test.
        """
        if isinstance(commands, str):
            raise InputError("`commands` must be a list of commands, not one string.")
        asked, shown = [_words(command) for command in commands], None
        words, tokens = self.command_vocabulary, self.target_vocabulary
        if support is not None:
            if not 0 < len(support) <= _MAX_SUPPORT:
                raise InputError(
                    f"A support has 1 to {_MAX_SUPPORT:,} pairs, not {len(support):,}."
                )
            lines = [(_words(command), _words(target)) for command, target in support]
            given, meant = zip(*lines, strict=True)
            words = _with_new(words, self._manifest["command_groups"], given, asked)
            tokens = _with_new(tokens, self._manifest["target_groups"], meant, [])
            shown = make_examples(lines, words, tokens)
        _refuse_unknown(asked, words)
        answers = []
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            ids, lengths = pairs.encode(batch + batch[-1:] * (_BATCH - len(batch)), words)
            ids = np.pad(ids, ((0, 0), (0, -ids.shape[1] % 16)))  # few shapes, few compilations
            with jax.default_matmul_precision(self.config.matmul_precision):
                found = self._jitted(self.params, self._pool, shown, Sequences(ids, lengths))  # type: ignore[arg-type]
            answers += [pairs.decode(row, tokens) for row in found[: len(batch)].tolist()]
        return answers

    def _answer(
        self, params: PyTree, pool: Any, support: Examples | None, commands: Sequences
    ) -> Array:
        kind, size = self.config.test_support, self.config.support_size
        draw = functools.partial(sample_support, stream(self._key, "test supports"), pool)
        if support is not None or kind != "safe":
            return self.apply(params, support or draw(commands.tokens, kind, size), commands).tokens

        def alone(one: Sequences) -> Array:
            """With a support of its own, so that the other commands change nothing."""
            return self.apply(params, draw(one.tokens, kind, size), one).tokens[0]

        return jax.vmap(alone)(jax.tree.map(lambda x: x[:, None], commands))


def _words(text: str) -> Words:
    words = tuple(composed(text).split())
    if not 0 < len(words) <= MAX_LENGTH:
        raise InputError(
            f"A command or a target has 1 to {MAX_LENGTH:,} words, not {len(words):,}."
        )
    return words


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
