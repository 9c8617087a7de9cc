"""Pairs of a command and its target as words, their limits, and their encoding as token ids.

A *command* is the input sequence of an example and its *target* is the output sequence, whatever
the data set. In SCAN, the command `jump twice` has the target `I_JUMP I_JUMP`.
"""

import hashlib
import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compjax.datasets.files import normalize_unicode
from compjax.errors import InputError

Words = tuple[str, ...]
Pair = tuple[Words, Words]
Text = str | Sequence[str]
"""A string of words separated by spaces, or a list of words."""

END = 0
"""The id that ends and pads every sequence. A vocabulary's words have the ids from 1 on."""

MAX_LENGTH = 2_000
"""The most words in any command or target."""
MAX_TRAINED_LENGTH = {"command": 500, "target": 1_000}
"""The lower limits for training, whose backward pass keeps the attention of every position."""
MAX_VOCABULARY = 100_000
SPELLED = 2**28
"""An answer's ids from this one on stand for the characters of a word that has no id."""
MAX_PADDED_TOKENS = 50_000_000
"""The most entries in the padded array of all commands, or in that of all targets."""


class Split(NamedTuple):
    """The training pairs and the test pairs of a data set."""

    train: Sequence[Pair]
    test: Sequence[Pair]


class Lines(NamedTuple):
    """The pairs of a file, with the case (the named group) of each pair if the file has cases."""

    pairs: Sequence[Pair]
    cases: Sequence[str] | None = None


def to_words(text: str) -> Words:
    """Splits a text at white space. The words are interned, so repeats take no more memory."""
    return tuple(map(sys.intern, text.split()))


def from_memory(rows: Iterable[Sequence[Text]], name: str) -> Lines:
    """Checks and converts rows that each hold a command, its target and an optional case.

    `name` is the argument that the rows were passed as, which error messages mention.
    """

    def words(text: Text) -> Words:
        return to_words(
            normalize_unicode(text if isinstance(text, str) else " ".join(map(str, text)))
        )

    converted, cases = [], []
    for number, row in enumerate(rows):
        try:
            # A string or a dict of length 2 would unpack too, but is not a pair.
            command, target, *case = () if isinstance(row, str | Mapping) else row
            pair = words(command), words(target)
        except (TypeError, ValueError):
            raise InputError(f"`{name}` must hold pairs, and item {number} is not one.") from None
        if not all(0 < len(side) <= MAX_LENGTH for side in pair):
            raise InputError(
                f"`{name}` must hold pairs, with words on both sides and at most "
                f"{MAX_LENGTH:,} words on either side. Item {number} is empty or too long."
            )
        converted.append(pair)
        cases.append(str(case[0]) if case else "")
    if not converted:
        raise InputError(f"`{name}` must hold pairs, and is empty.")
    return Lines(converted, cases if any(cases) else None)


def scan_line(command: str, target: str) -> str:
    """Returns a pair as a line in the format of SCAN's files."""
    return f"IN: {command} OUT: {target}\n"


def checksum(pairs: Iterable[Pair]) -> str:
    """Returns the SHA-256 of the pairs, written in their order as SCAN's lines."""
    lines = (scan_line(*map(" ".join, pair)) for pair in pairs)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def vocabulary(sequences: Iterable[Words]) -> Words:
    """Returns the distinct words of the sequences, sorted."""
    return tuple(sorted(set(itertools.chain.from_iterable(sequences))))


def check_size(pairs: Sequence[Pair], where: str) -> None:
    """Refuses pairs whose padded arrays or vocabularies would be too large."""
    for side, name in enumerate(["commands", "targets"]):
        longest = max(len(pair[side]) for pair in pairs)
        if len(pairs) * longest > MAX_PADDED_TOKENS:
            raise InputError(
                f"{where}: {len(pairs):,} {name}, each padded to the longest of {longest:,} "
                f"words, are past the limit of {MAX_PADDED_TOKENS:,} words in all."
            )
        if len(vocabulary(pair[side] for pair in pairs)) > MAX_VOCABULARY:
            limit = f"the limit of {MAX_VOCABULARY:,} different words"
            raise InputError(f"{where}: the vocabulary of the {name} is past {limit}.")


def check_lengths(pairs: Sequence[Pair], where: str, *, is_trained: bool) -> None:
    """Refuses pairs that are too long to train on, or too long to score if not `is_trained`."""
    for side, name in enumerate(["command", "target"]):
        limit = MAX_TRAINED_LENGTH[name] if is_trained else MAX_LENGTH
        purpose = " for training" if is_trained else ""
        if too_long := [pair for pair in pairs if len(pair[side]) > limit]:
            raise InputError(
                f"{where}: {len(too_long):,} of its {name}s are past the limit of {limit:,} words"
                f"{purpose}. The first is on the line that starts {' '.join(too_long[0][0][:8])!r}."
            )


def check_has_spaces(train: Sequence[Pair], test: Sequence[Pair], where: str) -> None:
    """Refuses text without spaces, in which most test lines would be a single unknown word.

    To check pairs that have not been split yet, pass them as `test` with an empty `train`. Only
    their commands are then checked.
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
                "--tokenize characters, or --tokenize words to split at punctuation. To keep whole "
                "lines as words, pass --tokenize whitespace."
            )


def word_ids(words: Words) -> dict[str, int]:
    """Returns the id of each word in a vocabulary."""
    return {word: index for index, word in enumerate(words, start=1)}


def encode(sequences: Sequence[Words], words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Returns the padded token ids of the sequences, and their lengths including the end token."""
    ids = word_ids(words)
    sizes = np.array([len(sequence) for sequence in sequences], np.int32)
    tokens = np.full((len(sequences), sizes.max() + 1), END, np.int32)
    filled = np.arange(tokens.shape[1]) < sizes[:, None]
    tokens[filled] = [ids[word] for sequence in sequences for word in sequence]
    return tokens, sizes + 1


def spelled(word: str) -> list[int]:
    """Returns ids for a word that no vocabulary has, with one id for each of its characters."""
    return [SPELLED + 2 * ord(character) + (place > 0) for place, character in enumerate(word)]


def words_of(ids: Iterable[int], words: Sequence[str]) -> Words:
    """Returns the words of ids other than `END`. Some of the words may be `spelled`."""
    found: list[str] = []
    for each in ids:
        if each < SPELLED:
            found.append(words[each - 1])
        else:
            character, continues = divmod(each - SPELLED, 2)
            found.append((found.pop() if continues else "") + chr(character))
    return tuple(found)


def to_sequences(tokens: np.ndarray, words: Sequence[str]) -> list[Words]:
    """Returns the words in each row of token ids, which is the inverse of `encode`."""
    return [words_of(row[row != END].tolist(), words) for row in tokens]


def decode(tokens: Iterable[int], words: Words) -> str:
    """Returns one row of token ids as words separated by spaces."""
    return " ".join(words[token - 1] for token in tokens if token != END)
