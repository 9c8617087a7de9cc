"""A split as arrays, with the indexes that sampling needs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from compjax.data.pairs import END, Split, Words, encode


class Sequences(NamedTuple):
    """Tokens, ended and padded with `END`. A length counts the end token."""

    tokens: Int[Array, "*batch time"]
    lengths: Int[Array, "*batch"]


class Examples(NamedTuple):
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


def make_corpus(split: Split, words: Words, tokens: Words) -> tuple[Pool, Examples]:
    """The training pool and the test examples."""
    train, test = (
        Examples(
            Sequences._make(encode([pair[0] for pair in half], words)),
            Sequences._make(encode([pair[1] for pair in half], tokens)),
        )
        for half in split
    )
    primitives = {pair: line for line, pair in enumerate(split.train) if len(pair[0]) == 1}
    commands = np.asarray(train.commands.tokens, np.int64)
    lines = len(commands)
    occurrences = np.unique((commands * lines + np.arange(lines)[:, None])[commands != END])
    word, line = np.divmod(occurrences, lines)
    offsets = np.searchsorted(word, np.arange(len(words) + 2))
    indexes = (np.array(index, np.int32) for index in (list(primitives.values()), line, offsets))
    return Pool(train, *indexes), test
