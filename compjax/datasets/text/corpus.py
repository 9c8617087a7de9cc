"""Command-target pairs as padded arrays of tokens."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from compjax.datasets.files import composed
from compjax.datasets.text import pairs
from compjax.datasets.text.pair_files import Files, read_pairs
from compjax.datasets.text.pairs import Lines, Pair, Words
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
    """A split as NumPy arrays, with the vocabularies of its training lines. It is a pytree.

    Attributes:
        train: The training `Examples`, duplicates included.
        test: Those of the test.
        command_vocabulary: The word with the id `i` is entry `i - 1`. The id 0 ends a sequence.
        target_vocabulary: The same for targets.
        unknown_words: Those that only the test has. Their ids follow the vocabulary's. Our
            learners read them as zeros.
        unknown_tokens: The same for targets. No learner can write them.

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
        """Each vocabulary, followed by what only the test has."""
        words, tokens = self.command_vocabulary, self.target_vocabulary
        return words + self.unknown_words, tokens + self.unknown_tokens

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of ids in commands and in targets, counting the end."""
        return len(self.command_vocabulary) + 1, len(self.target_vocabulary) + 1

    def decode(self, examples: Examples) -> list[Pair]:
        """Each example's words, and its target's."""
        commands, targets = (
            pairs.to_sequences(np.asarray(side.tokens), words)
            for side, words in zip(examples, self.all_words, strict=True)
        )
        return list(zip(commands, targets, strict=True))


def make_examples(lines: Sequence[Pair], words: Words, tokens: Words) -> Examples:
    commands, targets = zip(*lines, strict=True)
    sides = pairs.encode(commands, words), pairs.encode(targets, tokens)
    return Examples(*map(Sequences._make, sides))


def from_memory(rows: Iterable[Sequence[Text]], name: str) -> Lines:
    """Each row is a command, its target and perhaps a case."""

    def words(text: Text) -> Words:
        return pairs.to_words(composed(text if isinstance(text, str) else " ".join(map(str, text))))

    found, cases = [], []
    for number, row in enumerate(rows):
        try:
            command, target, *case = () if isinstance(row, str | Mapping) else row
            found.append((words(command), words(target)))
        except (TypeError, ValueError):
            raise InputError(f"`{name}` must hold pairs, and item {number} is none.") from None
        if not all(0 < len(side) <= pairs.MAX_LENGTH for side in found[-1]):
            raise InputError(
                f"`{name}` must hold pairs, with words on both sides of each, and at most "
                f"{pairs.MAX_LENGTH:,}. Item {number} does not."
            )
        cases.append(str(case[0]) if case else "")
    if not found:
        raise InputError(f"`{name}` must hold pairs, and is empty.")
    pairs.check_size(found, name)
    return Lines(found, cases if any(cases) else None)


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
    halves = from_memory(train, "train").pairs, from_memory(test, "test").pairs
    words, tokens = (pairs.vocabulary(side) for side in zip(*halves[0], strict=True))
    return with_vocabularies(halves[0], halves[1], words, tokens)


def with_vocabularies(
    train: Sequence[Pair],
    test: Sequence[Pair],
    words: Words,
    tokens: Words,
    *,
    others: Sequence[Pair] = (),
) -> Corpus:
    """The words of `others` that training lacks get ids too."""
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
    """Files of pairs as a `Corpus`, with their lines sorted, as `--train` and `--test` are.

    Args:
        train: What `read_pairs` takes. Of a file of episodes, the supports are read.
        test: The same, but for the queries.
        header: As for `read_pairs`.
        columns: Likewise.

    Examples:
        >>> from compjax import datasets
        >>> with open("pairs.txt", "w") as file:
        ...     print("IN: dax twice OUT: RED RED", file=file)
        >>> datasets.read_corpus("pairs.txt", "pairs.txt").train.targets.tokens.tolist()
        [[1, 1, 0]]
    """
    lines = read_pairs(train, header, columns=columns)
    known = set(pairs.vocabulary(side for pair in lines for side in pair))
    tested = read_pairs(test, header, columns=columns, section="queries", known=known)
    return make_corpus(sorted(lines), sorted(tested))
