"""Reads a lexicon from a file, or infers it from pairs.

A *lexicon* gives the target token that each command word means, such as `I_JUMP` for `jump`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from compjax.datasets.files import read_lines
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.pairs import Pair, Words
from compjax.errors import InputError


def read_lexicon(path: str) -> list[tuple[int, str, str]]:
    """Returns the line number, the word and the token of each entry in a lexicon file.

    White space, a comma or a semicolon separates a word from its token.
    """
    entries = []
    for number, line in enumerate(read_lines(path), start=1):
        cells = [cell.strip('"') for cell in line.replace(",", " ").replace(";", " ").split()]
        if len(cells) == 2:
            entries.append((number, cells[0], cells[1]))
        elif cells:
            raise InputError(f"{path}, line {number}: expected a word and its token.")
    if not entries:
        raise InputError(f"{path} is empty.")
    return entries


def _group_by_occurrence(sequences: Iterable[Words]) -> dict[tuple[int, ...], list[str]]:
    """Groups the words that occur in exactly the same sequences, keyed by those indices."""
    lines = defaultdict(list)
    for number, sequence in enumerate(sequences):
        for word in set(sequence):
            lines[word].append(number)
    groups = defaultdict(list)
    for word, numbers in lines.items():
        groups[tuple(numbers)].append(word)
    return groups


def find_lexicon(pairs: Sequence[Pair]) -> dict[str, str]:
    """Maps a word to a token if the two occur in exactly the same pairs, and nothing else does."""
    words, tokens = map(_group_by_occurrence, zip(*with_commonest_targets(pairs), strict=True))
    return {
        group[0]: tokens[lines][0]
        for lines, group in words.items()
        if len(group) == len(tokens.get(lines, ())) == 1
    }
