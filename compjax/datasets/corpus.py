"""Command-target pairs as padded arrays of tokens."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from compjax.datasets import pairs
from compjax.datasets.pair_files import read_pairs
from compjax.datasets.pairs import Pair, Words
from compjax.errors import InputError

Text = str | Sequence[str]
"""Words parted by spaces, or a list of them."""


class Sequences(NamedTuple):
    """A batch of token sequences.

    Attributes:
        tokens: Of shape `(batch, time)`. Words count from 1; 0 ends a sequence and pads it.
        lengths: Of shape `(batch,)`. A length counts the end token.

    Examples:
        >>> import compjax, jax.numpy as jnp
        >>> batch = compjax.Sequences(jnp.array([[3, 1, 0], [2, 0, 0]]), jnp.array([3, 2]))
        >>> batch.valid.tolist()
        [[True, True, True], [True, True, False]]
    """

    tokens: Int[Array, "*batch time"]
    lengths: Int[Array, "*batch"]

    @property
    def valid(self) -> Bool[Array, "batch time"]:
        """False on padding."""
        return jnp.arange(self.tokens.shape[1])[None] < self.lengths[:, None]

    def followed_by(self, other: "Sequences") -> "Sequences":
        """Both batches as one, padded to the longer."""
        time = max(self.tokens.shape[1], other.tokens.shape[1])
        tokens = [jnp.pad(x, ((0, 0), (0, time - x.shape[1]))) for x in (self.tokens, other.tokens)]
        return Sequences(jnp.concatenate(tokens), jnp.concatenate([self.lengths, other.lengths]))


class Examples(NamedTuple):
    """Commands with their targets.

    Attributes:
        commands: `Sequences`, one for each example.
        targets: As many.

    Examples:
        >>> from compjax import datasets
        >>> datasets.scan("length").test.take([0, 1]).commands.tokens.shape
        (2, 10)
    """

    commands: Sequences
    targets: Sequences

    @property
    def size(self) -> int:
        """The number of examples."""
        return np.size(self.commands.lengths)

    def take(self, lines: ArrayLike | Sequence[int]) -> "Examples":
        """The examples with these numbers, which may be traced."""
        return jax.tree.map(lambda x: jnp.asarray(x)[jnp.asarray(lines)], self)

    def followed_by(self, other: "Examples") -> "Examples":
        """Both batches as one."""
        return Examples(*map(Sequences.followed_by, self, other))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Corpus:
    """A split as NumPy arrays, with its vocabularies. It is a pytree.

    Attributes:
        train: The training `Examples`, duplicates included.
        test: Those of the test.
        command_vocabulary: The word with the id `i` is entry `i - 1`. The id 0 ends a sequence.
        target_vocabulary: The same for targets.

    Examples:
        >>> from compjax import datasets
        >>> corpus = datasets.make_corpus([("dax twice", "RED RED")], [("dax", "RED")])
        >>> corpus.sizes, corpus.decode(corpus.test)
        ((3, 2), [(('dax',), ('RED',))])
    """

    train: Examples
    test: Examples
    command_vocabulary: Words = dataclasses.field(metadata={"static": True})
    target_vocabulary: Words = dataclasses.field(metadata={"static": True})

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of ids in commands and in targets, counting the end."""
        return len(self.command_vocabulary) + 1, len(self.target_vocabulary) + 1

    def decode(self, examples: Examples) -> list[Pair]:
        """Each example's words, and its target's."""
        commands, targets = (
            [tuple(pairs.decode(row, words).split()) for row in side.tokens.tolist()]
            for side, words in zip(
                examples, (self.command_vocabulary, self.target_vocabulary), strict=True
            )
        )
        return list(zip(commands, targets, strict=True))


def make_examples(lines: Sequence[Pair], words: Words, tokens: Words) -> Examples:
    commands, targets = zip(*lines, strict=True)
    sides = pairs.encode(commands, words), pairs.encode(targets, tokens)
    return Examples(*map(Sequences._make, sides))


def make_corpus(train: Iterable[tuple[Text, Text]], test: Iterable[tuple[Text, Text]]) -> Corpus:
    """Pairs in memory as a `Corpus`, in their order.

    Args:
        train: Pairs of a command and its target, each a string or a sequence of words.
        test: The same.

    Examples:
        >>> from compjax import datasets
        >>> corpus = datasets.make_corpus([("wif", "BLUE"), ("dax", "RED")], [("dax", "RED")])
        >>> corpus.command_vocabulary, corpus.train.commands.tokens.tolist()
        (('dax', 'wif'), [[2, 0], [1, 0]])
    """

    def split(text: Text) -> Words:
        return tuple(text.split() if isinstance(text, str) else text)

    halves = [
        [(split(command), split(target)) for command, target in half] for half in (train, test)
    ]
    for name, half in zip(("train", "test"), halves, strict=True):
        if not (half and all(map(all, half))):
            raise InputError(f"`{name}` must hold pairs, with words on both sides of each.")
        pairs.check_size(half, name)
    words, tokens = (
        pairs.vocabulary(pair[side] for half in halves for pair in half) for side in (0, 1)
    )
    train_examples, test_examples = (make_examples(half, words, tokens) for half in halves)
    return Corpus(train_examples, test_examples, words, tokens)


def read_split(train: str | Path, test: str | Path, header: bool | None = None) -> pairs.Split:
    """Sorted, so that the order of a file's lines changes nothing."""
    halves = []
    for path in (train, test):
        halves.append(sorted(read_pairs(path, header)))
        pairs.check_size(halves[-1], str(path))
    return pairs.Split(*halves)


def read_corpus(train: str | Path, test: str | Path, header: bool | None = None) -> Corpus:
    """Two files of pairs as a `Corpus`, with their lines sorted, as `--train` and `--test` are.

    Args:
        train: A file that `read_pairs` takes.
        test: Another.
        header: As for `read_pairs`.

    Examples:
        >>> from compjax import datasets
        >>> with open("pairs.txt", "w") as file:
        ...     print("IN: dax twice OUT: RED RED", file=file)
        >>> datasets.read_corpus("pairs.txt", "pairs.txt").train.targets.tokens.tolist()
        [[1, 1, 0]]
    """
    return make_corpus(*read_split(train, test, header))
