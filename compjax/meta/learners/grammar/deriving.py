"""Whether other rules already make a rule, words and tokens alike."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from compjax import host_progress
from compjax.meta.learners.grammar.rules import SENTENCE, Rule, Symbols, slots_before, whole_command

LONGEST = 200  # symbols of a command that is searched at all
_MOST_STEPS = 20_000  # of one search, after which the rule counts as new
_REPORTED = 10_000  # steps between two reports of progress


@dataclasses.dataclass
class Budget:
    """Steps of search that induction has left. They, and no clock, bound its time."""

    steps: int

    def spend(self, steps: int) -> bool:
        if (self.steps - steps) // _REPORTED != self.steps // _REPORTED:
            host_progress.report(
                f"inducing a grammar, with at most {self.steps:,} search steps left"
            )
        self.steps -= steps
        return self.steps >= 0


class Piece(NamedTuple):
    """A stretch of the command. Without a `rule`, it is the slot whose number is its target."""

    stop: int
    category: int
    target: Symbols
    rule: Rule | None = None
    children: tuple["Piece", ...] = ()


Nesting = tuple[Rule, int, Rule]
"""A rule, one of its slots, and a rule with slots of its own that has filled it."""
_Chart = list[dict[Any, Piece]]  # by their start, and then by their stop, category and target
_Partial = tuple[dict[Any, Any], int, tuple[Piece, ...]]  # a node of the trie, a stop, children


class Deriver:
    """A chart parser that keeps only what stands in the wanted target."""

    def __init__(
        self,
        rules: Collection[Rule],
        readings: Callable[[int], Collection[int]],
        nestings: set[Nesting],
        budget: Budget,
    ) -> None:
        """`rules` may shrink later. `readings` has the categories that a slot's may count as."""
        self._rules, self._readings, self.nestings = rules, readings, nestings
        self._budget = budget
        self._trie: dict[Any, Any] = {}
        for rule in rules:
            if rule.phrase.is_slot:
                continue  # a bare slot only ever makes a whole command
            node = self._trie
            for symbol in rule.phrase.command:
                node = node.setdefault(symbol, {})
            node.setdefault(None, []).append(rule)

    def derive(self, wanted: Rule, as_known: bool = False) -> Piece | None:
        """With the known nestings alone, if it can or must: a tie must not make up a new one."""
        found = self._search(wanted, as_known) if len(wanted.phrase.command) <= LONGEST else None
        if found is None or as_known or all(map(self._nests_as_known, _pieces(found))):
            return found
        return self._search(wanted, True) or found

    def _nests_as_known(self, piece: Piece) -> bool:
        return all(
            (piece.rule, slot, child.rule) in self.nestings
            for slot, child in enumerate(piece.children)
            if child.children
        )

    def _search(self, wanted: Rule, as_known: bool) -> Piece | None:
        command, target = wanted.phrase
        # Each symbol as a character, so that finding a stretch in the target is a string search.
        codes = {symbol: chr(code) for code, symbol in enumerate(dict.fromkeys(target), start=1)}
        text, numbers = "".join(map(codes.__getitem__, target)), slots_before(command)
        chart: _Chart = [{} for _ in range(len(command) + 1)]
        steps = 0
        for start, first in reversed(list(enumerate(command))):
            pending: list[_Partial] = []
            if isinstance(first, int):
                for reading in self._readings(first):
                    piece = Piece(start + 1, reading, (numbers[start],))
                    self._add(piece, chart[start], pending, as_known)
            elif first in self._trie:
                pending.append((self._trie[first], start + 1, ()))
            while pending:
                if (steps := steps + 1) > _MOST_STEPS or not self._budget.spend(1):
                    return None
                node, stop, children = pending.pop()
                for rule in node.get(None, ()):
                    if rule != wanted and rule in self._rules:
                        meant = rule.phrase.filled([child.target for child in children])
                        if "".join(codes.get(x, "\0") for x in meant) in text:
                            piece = Piece(stop, rule.category, meant, rule, children)
                            if not as_known or self._nests_as_known(piece):
                                self._add(piece, chart[start], pending, as_known)
                if stop < len(command) and isinstance(command[stop], str) and command[stop] in node:
                    pending.append((node[command[stop]], stop + 1, children))
                pending += [
                    (node[piece.category], piece.stop, (*children, piece))
                    for piece in chart[stop].values()
                    if piece.category in node
                ]
        for piece in chart[0].values():
            if (piece.stop, piece.target) == (len(command), target):
                whole, alone = (
                    piece if as_known else _preferred(piece, 0, chart),
                    whole_command(piece.category),
                )
                if piece.category == wanted.category:
                    return whole
                if wanted.category == SENTENCE and alone in self._rules:
                    return Piece(piece.stop, SENTENCE, target, alone, (whole,))
        return None

    def _add(
        self, piece: Piece, found: dict[Any, Piece], pending: list[_Partial], by_rule: bool
    ) -> None:
        """Of two that make the same, a rule with words wins: neighbours bind closer than words."""
        key = piece[:4] if by_rule else piece[:3]
        if key not in found and piece.category in self._trie:
            pending.append((self._trie[piece.category], piece.stop, (piece,)))
        if key not in found or (piece.rule and piece.rule.phrase.has_words):
            found[key] = piece


def _pieces(piece: Piece) -> Iterator[Piece]:
    yield piece
    for child in piece.children:
        yield from _pieces(child)


def _preferred(piece: Piece, start: int, chart: _Chart) -> Piece:
    """With the winners in the places of the pieces that it was built from."""
    piece, children = chart[start][piece[:3]], []
    each = iter(piece.children)
    for symbol in piece.rule.phrase.command if piece.rule else ():
        if isinstance(symbol, int):
            children.append(_preferred(next(each), start, chart))
        start = children[-1].stop if isinstance(symbol, int) else start + 1
    return piece._replace(children=tuple(children))
