"""Lexicons: which target token each command word means."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import charset_normalizer

from compjax.data.pairs import Pair, Words
from compjax.errors import InputError

MAX_BYTES = 16 * 2**20


def _by_lines(sequences: Iterable[Words]) -> dict[tuple[int, ...], list[str]]:
    """Words, grouped by the lines that they stand in."""
    lines = defaultdict(list)
    for number, sequence in enumerate(sequences):
        for word in set(sequence):
            lines[word].append(number)
    groups = defaultdict(list)
    for word, numbers in lines.items():
        groups[tuple(numbers)].append(word)
    return groups


def induce(pairs: Sequence[Pair]) -> dict[str, str]:
    """Pairs a word with the one token that stands in exactly the same lines."""
    words, tokens = (_by_lines(side) for side in zip(*pairs, strict=True))
    return {
        group[0]: tokens[lines][0]
        for lines, group in words.items()
        if len(group) == len(tokens.get(lines, ())) == 1
    }


def read(path: str) -> list[tuple[int, str, str]]:
    """Each line's number, word and token. White space, a comma or a semicolon parts the two."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the lexicon {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"The lexicon {path} is larger than {MAX_BYTES // 2**20} MiB.")
    text = charset_normalizer.from_bytes(content).best()
    if text is None:
        raise InputError(f"The lexicon {path} is not text.")
    entries = []
    for number, line in enumerate(str(text).splitlines(), start=1):
        cells = [cell.strip('"') for cell in line.replace(",", " ").replace(";", " ").split()]
        if len(cells) == 2:
            entries.append((number, cells[0], cells[1]))
        elif cells:
            raise InputError(f"{path}, line {number}: expected a word and its token, not {line!r}.")
    if not entries:
        raise InputError(f"The lexicon {path} is empty.")
    return entries
