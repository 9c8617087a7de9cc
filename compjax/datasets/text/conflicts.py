"""Handles training pairs that give one command different targets, as a mislabelled pair does."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

from compjax.datasets.text.pairs import Pair, Words

P = TypeVar("P", bound=tuple[Hashable, Hashable])
_SHOWN = 3  # A note names this many commands, and this many targets for each.


def with_commonest_targets(pairs: Sequence[P]) -> list[P]:
    """Removes each line whose command has another target more often. Ties are all kept.

    Code that ignores how often a line occurs calls this first, so that one mislabelled line does
    not count as much as many right ones.
    """
    counts = Counter(pairs)
    most: dict[Hashable, int] = defaultdict(int)
    for (command, _), count in counts.items():
        most[command] = max(most[command], count)
    return [pair for pair in pairs if counts[pair] == most[pair[0]]]


def describe(pairs: Sequence[Pair]) -> str | None:
    """Returns a note that names the commands with several targets, if there are any."""
    targets: dict[Words, Counter[Words]] = defaultdict(Counter)
    for (command, target), count in sorted(Counter(pairs).items()):
        targets[command][target] = count
    conflicts = {command: each for command, each in targets.items() if len(each) > 1}
    if not conflicts:
        return None

    def quoted(words: Words) -> str:
        return repr(textwrap.shorten(" ".join(words), 60, placeholder=" …"))

    def listed(counts: Counter[Words]) -> str:
        return " and ".join(
            f"{quoted(target)} {'once' if count == 1 else f'{count:,} times'}"
            for target, count in counts.most_common(_SHOWN)
        )

    first = sorted(conflicts, key=lambda command: -conflicts[command].total())[:_SHOWN]
    examples = "; ".join(f"{quoted(command)} has {listed(conflicts[command])}" for command in first)
    return (
        f"Training commands with conflicting targets: {len(conflicts):,} ({examples}). Grammars, "
        "lexicons, augmentation and primitive supports use only a command's commonest targets."
    )
