"""Command-target pairs, and their padded token arrays."""

import hashlib
import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from compjax.errors import InputError

Words = tuple[str, ...]
Pair = tuple[Words, Words]

END = 0
"""The id that ends and pads every sequence. A vocabulary's words have the ids from 1 on."""

MAX_LENGTH = 2_000
MAX_TRAINED = {"command": 500, "target": 1_000}  # a step keeps all of a line's attention
MAX_VOCABULARY = 100_000
MAX_CELLS = 50_000_000  # in one side's padded array


class Split(NamedTuple):
    train: Sequence[Pair]
    test: Sequence[Pair]


class Lines(NamedTuple):
    """Pairs, and for each its case where the file names them."""

    pairs: Sequence[Pair]
    cases: Sequence[str] | None = None


def to_words(text: str) -> Words:
    return tuple(map(sys.intern, text.split()))


def scan_line(command: str, target: str) -> str:
    return f"IN: {command} OUT: {target}\n"


def checksum(pairs: Iterable[Pair]) -> str:
    """The SHA-256 of the pairs, in their order, as SCAN's lines."""
    lines = (scan_line(*map(" ".join, pair)) for pair in pairs)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def vocabulary(sequences: Iterable[Words]) -> Words:
    return tuple(sorted(set(itertools.chain.from_iterable(sequences))))


def check_size(pairs: Sequence[Pair], where: str) -> None:
    for side, name in enumerate(["commands", "targets"]):
        longest = max(len(pair[side]) for pair in pairs)
        if len(pairs) * longest > MAX_CELLS:
            raise InputError(
                f"{where}: {len(pairs):,} {name}, each padded to the longest of {longest:,} "
                f"words, are past the limit of {MAX_CELLS:,} words in all."
            )
        if len(vocabulary(pair[side] for pair in pairs)) > MAX_VOCABULARY:
            limit = f"the limit of {MAX_VOCABULARY:,} different words"
            raise InputError(f"{where}: the vocabulary of the {name} is past {limit}.")


def check_lengths(pairs: Sequence[Pair], where: str, *, is_trained: bool) -> None:
    """Refuses lines with more tokens than training, or else scoring, can take."""
    for side, name in enumerate(MAX_TRAINED):
        limit, use = (MAX_TRAINED[name], " for training") if is_trained else (MAX_LENGTH, "")
        if long := [pair for pair in pairs if len(pair[side]) > limit]:
            raise InputError(
                f"{where}: {len(long):,} of its {name}s are past the limit of {limit:,} words"
                f"{use}, first that of the line that starts {' '.join(long[0][0][:8])!r}."
            )


def check_spaced(train: Sequence[Pair], test: Sequence[Pair], where: str) -> None:
    """Refuses text without spaces, in which most test lines would be one unknown word.

    Without training lines, it checks the commands of lines that are still to be split.
    """
    for side, name in enumerate(["commands", "targets"] if train else ["commands"]):
        trained, tested = ({pair[side] for pair in half} for half in (train, test))
        known = set(vocabulary(trained))
        unknown = [line[0] for line in tested if len(line) == 1 and line[0] not in known]
        is_unspaced = 2 * sum(len(line) == 1 for line in trained) >= len(trained)
        if is_unspaced and 2 * len(unknown) > len(tested) and len(max(unknown, key=len)) > 1:
            raise InputError(
                f"{where}: most {name} have no space, so each is read as one word, and a test line "
                f"such as {min(unknown)[:40]!r} would be a word that training never saw. Pass "
                "--tokenize characters, or --tokenize words to cut at punctuation. To keep whole "
                "lines as words, pass --tokenize whitespace."
            )


def word_ids(words: Words) -> dict[str, int]:
    return {word: index for index, word in enumerate(words, start=1)}


def encode(sequences: Sequence[Words], words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Padded tokens, and lengths that count the end token."""
    ids = word_ids(words)
    sizes = np.array([len(sequence) for sequence in sequences], np.int32)
    tokens = np.full((len(sequences), sizes.max() + 1), END, np.int32)
    filled = np.arange(tokens.shape[1]) < sizes[:, None]
    tokens[filled] = [ids[word] for sequence in sequences for word in sequence]
    return tokens, sizes + 1


def to_sequences(tokens: np.ndarray, words: Sequence[str]) -> list[Words]:
    """The inverse of `encode`."""
    return [tuple(words[token - 1] for token in row[row != END].tolist()) for row in tokens]


def decode(tokens: Iterable[int], words: Words) -> str:
    return " ".join(words[token - 1] for token in tokens if token != END)
