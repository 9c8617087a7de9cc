"""Pairs of a command and its target as padded arrays of token ids, which is what learners read."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from compjax.datasets.text import pairs
from compjax.datasets.text.pair_files import Files, read_pairs
from compjax.datasets.text.pairs import Pair, Text, Words, from_memory


class Sequences(NamedTuple):
    """A batch of token sequences.

    Attributes:
        tokens: The token ids, of shape `(batch, time)`. Words have ids from 1 on, and 0 both ends
            a sequence and pads it.
        lengths: The length of each sequence including its end token, of shape `(batch,)`.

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
        """A mask that is true on the words and the end token, and false on the padding."""
        return jnp.arange(self.tokens.shape[1])[None] < self.lengths[:, None]

    def followed_by(self, other: "Sequences") -> "Sequences":
        """Concatenates two batches, and pads them to the same length."""
        time = max(self.tokens.shape[1], other.tokens.shape[1])
        tokens = [jnp.pad(x, ((0, 0), (0, time - x.shape[1]))) for x in (self.tokens, other.tokens)]
        return Sequences(jnp.concatenate(tokens), jnp.concatenate([self.lengths, other.lengths]))


class Examples(NamedTuple):
    """A batch of commands with their targets.

    Attributes:
        commands: The input `Sequences`, one for each example.
        targets: The output `Sequences`, in the same order.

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
        """Returns the examples at these indices, which may be a traced array."""
        return jax.tree.map(lambda x: jnp.asarray(x)[jnp.asarray(lines)], self)

    def followed_by(self, other: "Examples") -> "Examples":
        """Concatenates two batches of examples."""
        return Examples(*map(Sequences.followed_by, self, other))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Corpus:
    """A training set and a test set as NumPy arrays, with their vocabularies. It is a pytree.

    Attributes:
        train: The training `Examples`, duplicates included.
        test: The test `Examples`.
        command_vocabulary: The words of the training commands. The word with the id `i` is entry
            `i - 1`, because the id 0 ends a sequence.
        target_vocabulary: The tokens of the training targets, numbered in the same way.
        unknown_words: The command words that do not appear in the training set. Their ids follow
            those of the vocabulary, and the built-in learners embed them as zeros.
        unknown_tokens: The target tokens that do not appear in the training set, numbered in the
            same way. A learner can write them only by copying, or through a notation.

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
    unknown_words: Words = dataclasses.field(default=(), metadata={"static": True})
    unknown_tokens: Words = dataclasses.field(default=(), metadata={"static": True})

    @property
    def all_words(self) -> tuple[Words, Words]:
        """The command vocabulary and the target vocabulary, each followed by its unknown words."""
        words, tokens = self.command_vocabulary, self.target_vocabulary
        return words + self.unknown_words, tokens + self.unknown_tokens

    @property
    def sizes(self) -> tuple[int, int]:
        """The sizes of the command vocabulary and the target vocabulary, with the end token."""
        return len(self.command_vocabulary) + 1, len(self.target_vocabulary) + 1

    def decode(self, examples: Examples) -> list[Pair]:
        """Returns each example as a pair of its command's words and its target's words."""
        commands, targets = (
            pairs.to_sequences(np.asarray(side.tokens), words)
            for side, words in zip(examples, self.all_words, strict=True)
        )
        return list(zip(commands, targets, strict=True))


def make_examples(lines: Sequence[Pair], words: Words, tokens: Words) -> Examples:
    """Encodes pairs, given the command vocabulary `words` and the target vocabulary `tokens`."""
    commands, targets = zip(*lines, strict=True)
    sides = pairs.encode(commands, words), pairs.encode(targets, tokens)
    return Examples(*map(Sequences._make, sides))


def make_corpus(train: Iterable[tuple[Text, Text]], test: Iterable[tuple[Text, Text]]) -> Corpus:
    """Builds a `Corpus` from pairs in memory, and keeps their order.

    Args:
        train: The training pairs. A command or a target is a string or a sequence of words.
        test: The test pairs, in the same form.

    Examples:
        >>> from compjax import datasets
        >>> corpus = datasets.make_corpus([("wif", "BLUE"), ("dax", "RED")], [("dax", "RED")])
        >>> corpus.command_vocabulary, corpus.train.commands.tokens.tolist()
        (('dax', 'wif'), [[2, 0], [1, 0]])
    """
    train_pairs, test_pairs = from_memory(train, "train").pairs, from_memory(test, "test").pairs
    pairs.check_size(train_pairs, "train")
    pairs.check_size(test_pairs, "test")
    words, tokens = (pairs.vocabulary(side) for side in zip(*train_pairs, strict=True))
    return with_vocabularies(train_pairs, test_pairs, words, tokens)


def with_vocabularies(
    train: Sequence[Pair],
    test: Sequence[Pair],
    words: Words,
    tokens: Words,
    *,
    others: Sequence[Pair] = (),
) -> Corpus:
    """Builds a `Corpus` with the command vocabulary `words` and the target vocabulary `tokens`.

    Unknown words get ids if they occur in `test` or in `others`, such as a development set.
    """
    unknown_words, unknown_tokens = (
        tuple(sorted(set(pairs.vocabulary(side)) - set(known)))
        for side, known in zip(zip(*test, *others, strict=True), (words, tokens), strict=True)
    )
    tested = make_examples(test, words + unknown_words, tokens + unknown_tokens)
    trained = make_examples(train, words, tokens)
    return Corpus(trained, tested, words, tokens, unknown_words, unknown_tokens)


def read_corpus(
    train: Files,
    test: Files,
    header: bool | None = None,
    *,
    columns: Sequence[str | int] | None = None,
) -> Corpus:
    """Reads a `Corpus` from files of pairs, and sorts the pairs, as `--train` and `--test` do.

    Args:
        train: The training file, or two parallel files, in any format that `read_pairs` takes.
            From a file of episodes, the supports are read.
        test: The test file or files. From a file of episodes, the queries are read.
        header: Whether the first row of a table is a header. By default, this is detected.
        columns: The columns of the command and the target, as for `read_pairs`.

    Examples:
        >>> from compjax import datasets
        >>> with open("pairs.txt", "w") as file:
        ...     print("IN: dax twice OUT: RED RED", file=file)
        >>> datasets.read_corpus("pairs.txt", "pairs.txt").train.targets.tokens.tolist()
        [[1, 1, 0]]
    """
    train_pairs = read_pairs(train, header, columns=columns)
    known = set(pairs.vocabulary(side for pair in train_pairs for side in pair))
    test_pairs = read_pairs(test, header, columns=columns, section="queries", known=known)
    return make_corpus(sorted(train_pairs), sorted(test_pairs))
