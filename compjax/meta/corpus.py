"""A split as arrays, with the indexes that sampling needs."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from compjax.data.pairs import END, Pair, Split, Words, encode


class Sequences(NamedTuple):
    """A batch of token sequences.

    Attributes:
        tokens: Of shape `(batch, time)`. Words count from 1; 0 ends a sequence and pads it.
        lengths: Of shape `(batch,)`. A length counts the end token.
    """

    tokens: Int[Array, "*batch time"]
    lengths: Int[Array, "*batch"]


class Examples(NamedTuple):
    """Commands with their targets, each as `Sequences`."""

    commands: Sequences
    targets: Sequences

    @property
    def size(self) -> int:
        return np.size(self.commands.lengths)

    def take(self, lines: ArrayLike) -> "Examples":
        return jax.tree.map(lambda x: jnp.asarray(x)[lines], self)


class Pool(NamedTuple):
    """The training lines, from which every support is drawn."""

    examples: Examples
    primitives: Int[ArrayLike, " primitives"]  # one line for each distinct one-word example
    # The lines whose command has word `w` are `postings[offsets[w] : offsets[w + 1]]`.
    postings: Int[ArrayLike, " postings"]
    offsets: Int[ArrayLike, " offsets"]


def make_examples(pairs: Sequence[Pair], words: Words, tokens: Words) -> Examples:
    commands, targets = zip(*pairs, strict=True)
    return Examples(*map(Sequences._make, (encode(commands, words), encode(targets, tokens))))


def make_pool(train: Examples, words: int) -> Pool:
    commands, targets = (np.asarray(side.tokens) for side in train)
    single = np.flatnonzero(np.asarray(train.commands.lengths) == 2)
    primitives = {(commands[line, 0], targets[line].tobytes()): line for line in single}
    lines = len(commands)
    word, line = np.divmod(
        np.unique((commands.astype(np.int64) * lines + np.arange(lines)[:, None])[commands != END]),
        lines,
    )
    offsets = np.searchsorted(word, np.arange(words + 2))
    indexes = (np.array(index, np.int32) for index in (list(primitives.values()), line, offsets))
    return Pool(train, *indexes)


def make_corpus(split: Split, words: Words, tokens: Words) -> tuple[Pool, Examples]:
    """The training pool and the test examples."""
    train, test = (make_examples(half, words, tokens) for half in split)
    return make_pool(train, len(words)), test
