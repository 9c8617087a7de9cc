"""The rules of a synchronous grammar, and the derivations that are built from them.

A synchronous grammar generates a command and its target together. This module defines the terms
that the whole folder uses. A command is made of *words*, and a target of *tokens*. Three rules
derive the pair `jump twice` => `I_JUMP I_JUMP`:

```
S  -> [C1:1] => [1]
C1 -> [C1:1] twice => [1] [1]
C1 -> jump => I_JUMP
```

Everything after `->` is a *phrase*: a piece of a command, with the piece of a target that
translates it. A phrase may have *slots*, which other phrases fill. Above, `[C1:1]` is the first
slot, and `[1]` stands for the target of its *filler*. A *category* such as `C1` is a nonterminal,
that is, a class of phrases that can replace each other. A *rule* puts a phrase into a category, and
a *derivation* is a tree of rules in which every slot is filled.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from compjax.datasets.text.pairs import Pair, Words

Symbols = tuple[str | int, ...]
"""One side of a phrase. A string is a word or a token, and an integer is a slot."""
SENTENCE = 0
"""The category of whole commands, which is printed as `S`."""
OPEN = -1
"""The placeholder for a slot whose category is not known yet."""


class Phrase(NamedTuple):
    """A piece of a command with its translation, in which integers stand for slots.

    In `command`, the integer is the slot's category. In `target`, it is the slot's index, counted
    from 0 along the command. Every slot appears in the target at least once. For example,
    `[C1:1] twice => [1] [1]` is `Phrase((1, "twice"), (0, 0))`.
    """

    command: Symbols
    target: Symbols

    @property
    def slots(self) -> tuple[int, ...]:
        """The category of each slot."""
        return tuple(symbol for symbol in self.command if isinstance(symbol, int))

    @property
    def size(self) -> int:
        return len(self.command) + len(self.target)

    @property
    def has_words(self) -> bool:
        return any(isinstance(symbol, str) for symbol in self.command)

    @property
    def is_word(self) -> bool:
        """Whether the command is a single word."""
        return len(self.command) == 1 and self.has_words

    @property
    def is_slot(self) -> bool:
        """Whether the command is a single slot."""
        return len(self.command) == 1 and not self.has_words

    def with_slots(self, categories: Iterable[int]) -> "Phrase":
        """Returns the same phrase with these categories for its slots."""
        each = iter(categories)
        command = tuple(next(each) if isinstance(x, int) else x for x in self.command)
        return Phrase(command, self.target)

    def filled(self, targets: Sequence[Symbols]) -> Symbols:
        """Returns the phrase's target, with each slot replaced by its entry in `targets`."""
        result: list[str | int] = []
        for symbol in self.target:
            result += targets[symbol] if isinstance(symbol, int) else (symbol,)
        return tuple(result)


def slots_before(command: Symbols) -> list[int]:
    """Returns the number of slots before each position of the command, and before its end."""
    return [0, *itertools.accumulate(int(isinstance(symbol, int)) for symbol in command)]


class Rule(NamedTuple):
    """A phrase with its category. The phrase can fill any slot of that category."""

    category: int
    phrase: Phrase

    def __str__(self) -> str:
        """Formats the rule as in `C1 -> [C1:1] twice => [1] [1]`."""
        (command, target), numbers = self.phrase, itertools.count(1)
        words = (x if isinstance(x, str) else f"[{_name(x)}:{next(numbers)}]" for x in command)
        tokens = (x if isinstance(x, str) else f"[{x + 1}]" for x in target)
        return f"{_name(self.category)} -> {' '.join(words)} => {' '.join(tokens)}"


def whole_command(category: int) -> Rule:
    """Returns the rule `S -> [C:1] => [1]`, which lets a phrase of category `C` be a command."""
    return Rule(SENTENCE, Phrase((category,), (0,)))


def _name(category: int) -> str:
    return "S" if category == SENTENCE else f"C{category}"


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    """A node of a derivation: one use of a rule.

    Attributes:
        rule: The rule that is used.
        children: The node that fills each of the rule's slots.
        skipped: In an approximate grammar, the words that are skipped before each slot, and after
            the last slot.
    """

    rule: Rule
    children: list["Node"]
    skipped: tuple[Words, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Yields the nodes of the tree in preorder, without recursion, so any depth works."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    @classmethod
    def from_walk(cls, steps: Iterable[tuple[Rule, tuple[Words, ...]]]) -> "Node":
        """Builds a tree from the rule and the skipped words of each node, given in preorder."""
        stack: list[Node] = []
        for rule, skipped in reversed(list(steps)):
            stack.append(cls(rule, [stack.pop() for _ in rule.phrase.slots], skipped))
        return stack[0]

    def pair(self, longest: int | None = None) -> Pair:
        """Returns the command and the target that the tree derives, cut to `longest` tokens."""
        stack: list[tuple[list[str], Symbols]] = []
        for node in reversed(list(self.walk())):
            child_pairs = [stack.pop() for _ in node.children]
            fillers, gaps, words = iter(child_pairs), iter(node.skipped), []
            for symbol in node.rule.phrase.command:
                words += (
                    [symbol] if isinstance(symbol, str) else [*next(gaps, ()), *next(fillers)[0]]
                )
            tokens = node.rule.phrase.filled([target for _, target in child_pairs])
            stack.append(([*words, *next(gaps, ())], tokens[:longest]))
        return tuple(stack[0][0]), cast(Words, stack[0][1])

    def steps(self) -> list[tuple[int, str, str]]:
        """Returns each node's depth, its rule as text and the words that it covers, in preorder."""
        depths = {self: 0}
        for node in self.walk():
            depths |= dict.fromkeys(node.children, depths[node] + 1)
        return [(depths[x], str(x.rule), " ".join(x.pair(0)[0])) for x in self.walk()]
