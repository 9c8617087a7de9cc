"""Which target token each command word means: from a file, or from the pairs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from compjax.datasets.files import read_lines
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.pairs import Pair, Words
from compjax.errors import InputError


def read_lexicon(path: str) -> list[tuple[int, str, str]]:
    """Each line's number, word and token. White space, a comma or a semicolon parts the two."""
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


def find_lexicon(pairs: Sequence[Pair]) -> dict[str, str]:
    """Pairs a word with the one token that stands in exactly the same lines."""
    words, tokens = (_by_lines(side) for side in zip(*with_commonest_targets(pairs), strict=True))
    return {
        group[0]: tokens[lines][0]
        for lines, group in words.items()
        if len(group) == len(tokens.get(lines, ())) == 1
    }
