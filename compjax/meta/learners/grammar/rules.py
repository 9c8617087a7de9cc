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
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from compjax.datasets.text.pairs import Pair, Words

Symbols = tuple[str | int, ...]
"""One side of a phrase. A string is a word or a token, and an integer is a slot."""
SENTENCE = 0
"""The category of whole commands, which is printed as `S`."""
PHRASE = 1
"""The category of everything else, until the last step of induction divides it."""


@functools.lru_cache(10_000)  # Induction asks this of the same few rules millions of times.
def _slots(command: Symbols) -> tuple[int, ...]:
    return tuple(symbol for symbol in command if isinstance(symbol, int))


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
        return _slots(self.command)

    @property
    def size(self) -> int:
        return len(self.command) + len(self.target)

    @property
    def words(self) -> tuple[str, ...]:
        """The distinct words of the command, in their order."""
        return tuple(dict.fromkeys(symbol for symbol in self.command if isinstance(symbol, str)))

    @property
    def has_words(self) -> bool:
        return any(isinstance(symbol, str) for symbol in self.command)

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

    def __str__(self) -> str:
        """Formats the phrase without categories, as in `[1] twice => [1] [1]`."""
        numbers = itertools.count(1)
        words = (x if isinstance(x, str) else f"[{next(numbers)}]" for x in self.command)
        tokens = (x if isinstance(x, str) else f"[{x + 1}]" for x in self.target)
        return f"{' '.join(words)} => {' '.join(tokens)}"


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


@functools.lru_cache(10_000)
def without_categories(rule: Rule) -> Rule:
    """Returns the rule with `PHRASE` in place of every category but that of whole commands."""
    return Rule(min(rule.category, PHRASE), rule.phrase.with_slots(itertools.repeat(PHRASE)))


def _name(category: int) -> str:
    return "S" if category == SENTENCE else f"C{category}"


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    """A node of a derivation: one use of a rule.

    Attributes:
        rule: The rule that is used.
        children: The node that fills each of the rule's slots.
        skipped: The words that are skipped before each symbol of the rule's command, and after the
            last symbol. It may be empty if no word is skipped.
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

    def without_categories(self) -> "Node":
        """Returns a copy of the tree in which every phrase has the category `PHRASE`."""
        return self.from_walk((without_categories(x.rule), x.skipped) for x in self.walk())

    @property
    def skipped_words(self) -> list[str]:
        """The words that are skipped anywhere in the tree."""
        return [word for node in self.walk() for gap in node.skipped for word in gap]

    def pair(self, longest: int | None = None) -> Pair:
        """Returns the command and the target that the tree derives, cut to `longest` tokens."""
        stack: list[tuple[list[str], Symbols]] = []
        for node in reversed(list(self.walk())):
            child_pairs = [stack.pop() for _ in node.children]
            fillers, gaps, words = iter(child_pairs), iter(node.skipped), list[str]()
            for symbol in node.rule.phrase.command:
                words += next(gaps, ())
                words += [symbol] if isinstance(symbol, str) else next(fillers)[0]
            tokens = node.rule.phrase.filled([target for _, target in child_pairs])
            stack.append(([*words, *next(gaps, ())], tokens[:longest]))
        return tuple(stack[0][0]), cast(Words, stack[0][1])

    def steps(self) -> list[tuple[int, str, str]]:
        """Returns each node's depth, its rule as text and the words that it covers, in preorder."""
        depths = {self: 0}
        for node in self.walk():
            depths |= dict.fromkeys(node.children, depths[node] + 1)
        return [(depths[x], str(x.rule), " ".join(x.pair(0)[0])) for x in self.walk()]
