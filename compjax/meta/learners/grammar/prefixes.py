"""The rules' commands as a trie, so that a parser moves all rules with one beginning together."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import slots_before
from compjax.meta.learners.grammar.smoothing import Scores


class Step(NamedTuple):
    """Over one more symbol."""

    prefix: "Prefix"
    rows: np.ndarray  # the places of that prefix's rules among those of the shorter one
    slots: np.ndarray  # where the symbol is a slot, its number in each of those rules
    moves: np.ndarray  # and its scores


class Prefix:
    """The rules whose commands share their first `length` symbols."""

    def __init__(self, grammar: Grammar, scores: Scores, rules: list[int], length: int) -> None:
        self._grammar, self._scores, self.rules, self.length = grammar, scores, rules, length
        self._commands = [grammar.rules[rule].phrase.command for rule in rules]
        self.whole_rows = [row for row, x in enumerate(self._commands) if len(x) == length]
        self.skip = functools.cache(self._skip)

    @functools.cached_property
    def steps(self) -> dict[str | int, Step]:
        rows_by_symbol = defaultdict(list)
        for row, command in enumerate(self._commands):
            if len(command) > self.length:
                rows_by_symbol[command[self.length]].append(row)
        place, found = slots_before(self._commands[0])[self.length], {}
        for symbol, rows in rows_by_symbol.items():
            rules = [self.rules[row] for row in rows]
            slots = [self._grammar.slots[x][place] for x in rules if isinstance(symbol, int)]
            longer = Prefix(self._grammar, self._scores, rules, self.length + 1)
            found[symbol] = Step(longer, np.array(rows), np.array(slots), self._scores.moves[slots])
        return found

    def _skip(self, word: str) -> np.ndarray | None:
        """Each rule's score for skipping the word here, unless none can."""
        found = np.array([self._scores.skip(rule, self.length, word) for rule in self.rules])
        return found[:, None] if np.isfinite(found).any() else None
