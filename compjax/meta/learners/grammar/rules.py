"""The rules of a synchronous grammar, and the derivations that they make."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from compjax.datasets.text.pairs import Pair, Words

Symbols = tuple[str | int, ...]
SENTENCE = 0
"""The category of whole commands."""
OPEN = -1
"""That of a slot, before it is known."""


class Phrase(NamedTuple):
    """Words with their tokens. A number is a slot, which another phrase fills.

    In `command` the number is the slot's category. In `target` it says which slot is meant,
    counting the command's from 0. Every slot stands in the target, once or more.
    """

    command: Symbols
    target: Symbols

    @property
    def slots(self) -> tuple[int, ...]:
        """The category of each."""
        return tuple(symbol for symbol in self.command if isinstance(symbol, int))

    @property
    def size(self) -> int:
        return len(self.command) + len(self.target)

    @property
    def has_words(self) -> bool:
        return any(isinstance(symbol, str) for symbol in self.command)

    @property
    def is_word(self) -> bool:
        return len(self.command) == 1 and self.has_words

    @property
    def is_slot(self) -> bool:
        return len(self.command) == 1 and not self.has_words

    def with_slots(self, categories: Iterable[int]) -> "Phrase":
        each = iter(categories)
        command = tuple(next(each) if isinstance(x, int) else x for x in self.command)
        return Phrase(command, self.target)

    def filled(self, targets: Sequence[Symbols]) -> Symbols:
        """Its target, given that of each slot."""
        found: list[str | int] = []
        for symbol in self.target:
            found += targets[symbol] if isinstance(symbol, int) else (symbol,)
        return tuple(found)


def slots_before(command: Symbols) -> list[int]:
    """How many stand before each place, and before the end."""
    return [0, *itertools.accumulate(int(isinstance(symbol, int)) for symbol in command)]


class Rule(NamedTuple):
    """A phrase, which fills the slots of its category."""

    category: int
    phrase: Phrase

    def __str__(self) -> str:
        """As in `C1 -> [C1:1] twice => [1] [1]`."""
        (command, target), numbers = self.phrase, itertools.count(1)
        words = (x if isinstance(x, str) else f"[{_name(x)}:{next(numbers)}]" for x in command)
        tokens = (x if isinstance(x, str) else f"[{x + 1}]" for x in target)
        return f"{_name(self.category)} -> {' '.join(words)} => {' '.join(tokens)}"


def whole_command(category: int) -> Rule:
    """The rule by which a phrase of that category stands alone."""
    return Rule(SENTENCE, Phrase((category,), (0,)))


def _name(category: int) -> str:
    return "S" if category == SENTENCE else f"C{category}"


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    """A use of a rule, with what fills its slots.

    In a loose grammar, `skipped` has the words that stand before each slot, and after the last.
    """

    rule: Rule
    children: list["Node"]
    skipped: tuple[Words, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Each node before its children, and those from left to right."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    @classmethod
    def from_walk(cls, steps: Iterable[tuple[Rule, tuple[Words, ...]]]) -> "Node":
        """From each node's rule and skipped words, in the order of `walk`."""
        made: list[Node] = []
        for rule, skipped in reversed(list(steps)):
            made.append(cls(rule, [made.pop() for _ in rule.phrase.slots], skipped))
        return made[0]

    def pair(self, longest: int | None = None) -> Pair:
        """The command and the target that it derives. Past `longest`, the target is cut."""
        made: list[tuple[list[str], Symbols]] = []
        for node in reversed(list(self.walk())):
            parts = [made.pop() for _ in node.children]
            fillers, gaps, words = iter(parts), iter(node.skipped), []
            for symbol in node.rule.phrase.command:
                words += (
                    [symbol] if isinstance(symbol, str) else [*next(gaps, ()), *next(fillers)[0]]
                )
            tokens = node.rule.phrase.filled([target for _, target in parts])
            made.append(([*words, *next(gaps, ())], tokens[:longest]))
        return tuple(made[0][0]), cast(Words, made[0][1])

    def steps(self) -> list[tuple[int, str, str]]:
        """For each node, in the order of `walk`: its depth, its rule and its words."""
        depths = {self: 0}
        for node in self.walk():
            depths |= dict.fromkeys(node.children, depths[node] + 1)
        return [(depths[x], str(x.rule), " ".join(x.pair(0)[0])) for x in self.walk()]
