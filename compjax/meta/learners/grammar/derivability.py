"""Tests whether a rule is redundant, because other rules already derive both of its sides.

For example, `[1] twice and [2] => [1] [1] [2]` follows from `[1] twice => [1] [1]` and
`[1] and [2] => [1] [2]`. Induction removes such rules. The test is a bottom-up chart parse of the
rule's command, which discards every partial result whose target is not a piece of the wanted one.

A rule may have several derivations. The search prefers one that uses only known *nestings*. A
nesting is the fact that one rule has filled a certain slot of another in some training derivation.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from compjax import host_progress
from compjax.meta.learners.grammar.rules import SENTENCE, Rule, Symbols, slots_before, whole_command

MAX_SYMBOLS = 200  # A rule with a longer command is never tested, and counts as not derivable.
_MAX_STEPS = 20_000  # One search gives up after this many steps.
_STEPS_PER_REPORT = 10_000


@dataclasses.dataclass
class Budget:
    """The search steps that induction has left. Unlike a time limit, this is reproducible."""

    steps: int

    def spend(self, steps: int) -> bool:
        """Subtracts these steps, and returns whether the budget covered them."""
        if (self.steps - steps) // _STEPS_PER_REPORT != self.steps // _STEPS_PER_REPORT:
            host_progress.report(
                f"inducing a grammar, with at most {self.steps:,} search steps left"
            )
        self.steps -= steps
        return self.steps >= 0


class Constituent(NamedTuple):
    """A derivation of one span of the tested rule's command. The chart records where it starts.

    A constituent without a `rule` is one of the tested rule's own slots. Its `target` is then just
    the index of that slot.
    """

    stop: int
    category: int
    target: Symbols
    rule: Rule | None = None
    children: tuple["Constituent", ...] = ()


Nesting = tuple[Rule, int, Rule]
"""An outer rule, the index of one of its slots, and a rule with slots that has filled that slot."""
# For each start, the chart has the constituents by their stop, category and target.
_Chart = list[dict[Any, Constituent]]
# A partly matched rule is a node of the trie, the position reached, and the fillers so far.
_PartialMatch = tuple[dict[Any, Any], int, tuple[Constituent, ...]]


class Deriver:
    """A chart parser that derives one rule from the others."""

    def __init__(
        self,
        rules: Collection[Rule],
        categories_for: Callable[[int], Collection[int]],
        nestings: set[Nesting],
        budget: Budget,
    ) -> None:
        """Indexes the rules' commands in a trie.

        Args:
            rules: The rules to derive from. The caller may remove rules from this collection later.
            categories_for: Returns the categories that a slot of a given category may count as.
            nestings: The known nestings.
            budget: The steps that all searches together may take.
        """
        self._rules, self._categories_for, self.nestings = rules, categories_for, nestings
        self._budget = budget
        self._trie: dict[Any, Any] = {}  # The key None holds the rules that end at a node.
        for rule in rules:
            if rule.phrase.is_slot:
                continue  # A rule of a single slot only ever applies to a whole command.
            node = self._trie
            for symbol in rule.phrase.command:
                node = node.setdefault(symbol, {})
            node.setdefault(None, []).append(rule)

    def derive(self, wanted: Rule, known_only: bool = False) -> Constituent | None:
        """Returns a derivation of the rule from other rules, or None if none is found.

        A derivation with only known nestings is preferred, so that an arbitrary choice does not
        invent a new nesting. With `known_only`, no other derivation is accepted.
        """
        found = (
            self._search(wanted, known_only) if len(wanted.phrase.command) <= MAX_SYMBOLS else None
        )
        if found is None or known_only or all(map(self._has_known_nestings, _walk(found))):
            return found
        return self._search(wanted, True) or found

    def _has_known_nestings(self, parent: Constituent) -> bool:
        return all(
            (parent.rule, slot, child.rule) in self.nestings
            for slot, child in enumerate(parent.children)
            if child.children
        )

    def _search(self, wanted: Rule, known_only: bool) -> Constituent | None:
        """Fills the chart from right to left, and returns a derivation of all of the rule."""
        command, target = wanted.phrase
        # Each symbol becomes one character, so that finding a piece of the target is a substring
        # search.
        codes = {symbol: chr(code) for code, symbol in enumerate(dict.fromkeys(target), start=1)}
        text, slot_indices = "".join(map(codes.__getitem__, target)), slots_before(command)
        chart: _Chart = [{} for _ in range(len(command) + 1)]
        steps = 0
        for start, first in reversed(list(enumerate(command))):
            pending: list[_PartialMatch] = []
            if isinstance(first, int):
                for category in self._categories_for(first):
                    item = Constituent(start + 1, category, (slot_indices[start],))
                    self._add(item, chart[start], pending, known_only)
            elif first in self._trie:
                pending.append((self._trie[first], start + 1, ()))
            while pending:
                if (steps := steps + 1) > _MAX_STEPS or not self._budget.spend(1):
                    return None
                node, stop, children = pending.pop()
                # Complete each rule whose command ends here.
                for rule in node.get(None, ()):
                    if rule != wanted and rule in self._rules:
                        produced = rule.phrase.filled([child.target for child in children])
                        if "".join(codes.get(x, "\0") for x in produced) in text:
                            item = Constituent(stop, rule.category, produced, rule, children)
                            if not known_only or self._has_known_nestings(item):
                                self._add(item, chart[start], pending, known_only)
                # Extend the match by the next word, or by any constituent that starts there.
                if stop < len(command) and isinstance(command[stop], str) and command[stop] in node:
                    pending.append((node[command[stop]], stop + 1, children))
                pending += [
                    (node[item.category], item.stop, (*children, item))
                    for item in chart[stop].values()
                    if item.category in node
                ]
        for item in chart[0].values():
            if (item.stop, item.target) == (len(command), target):
                whole, top_rule = (
                    item if known_only else _preferred(item, 0, chart),
                    whole_command(item.category),
                )
                if item.category == wanted.category:
                    return whole
                if wanted.category == SENTENCE and top_rule in self._rules:
                    return Constituent(item.stop, SENTENCE, target, top_rule, (whole,))
        return None

    def _add(
        self,
        item: Constituent,
        cell: dict[Any, Constituent],
        pending: list[_PartialMatch],
        keep_each_rule: bool,
    ) -> None:
        """Adds a constituent to the chart, and starts to match the rules that can begin with it.

        If two constituents have the same span, category and target, one whose top rule has words
        wins. Phrases that are merely adjacent thus bind more tightly than phrases joined by a word.
        With `keep_each_rule`, constituents with different top rules do not compete.
        """
        key = item[:4] if keep_each_rule else item[:3]
        if key not in cell and item.category in self._trie:
            pending.append((self._trie[item.category], item.stop, (item,)))
        if key not in cell or (item.rule and item.rule.phrase.has_words):
            cell[key] = item


def _walk(item: Constituent) -> Iterator[Constituent]:
    yield item
    for child in item.children:
        yield from _walk(child)


def _preferred(item: Constituent, start: int, chart: _Chart) -> Constituent:
    """Rebuilds a derivation from the chart's final winners, which may have displaced its nodes."""
    item, children = chart[start][item[:3]], []
    old_children = iter(item.children)
    for symbol in item.rule.phrase.command if item.rule else ():
        if isinstance(symbol, int):
            children.append(_preferred(next(old_children), start, chart))
        start = children[-1].stop if isinstance(symbol, int) else start + 1
    return item._replace(children=tuple(children))
