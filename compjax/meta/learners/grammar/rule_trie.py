"""A trie of the rules' commands, with which the parser matches many rules at once.

A node of the trie is a `Prefix`, and stands for all rules whose commands begin with the same
symbols. The parser keeps their scores as the rows of one array, and so advances them together.
Nodes are built only when the parser first reaches them.
"""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import slots_before
from compjax.meta.learners.grammar.smoothing import ParseScores


class Edge(NamedTuple):
    """An edge of the trie, which extends a prefix by one word or one slot."""

    prefix: "Prefix"  # the longer prefix
    rows: np.ndarray  # the rows that its rules have in the shorter prefix
    slots: np.ndarray  # if the symbol is a slot, the index of that slot's weights for each rule
    transitions: np.ndarray  # the log-probabilities `ParseScores.transitions` of those slots


class Prefix:
    """The rules whose commands share their first `length` symbols.

    Attributes:
        rules: The numbers of those rules. A rule's index in this list is its *row*.
        length: The number of symbols that have been matched.
        complete_rows: The rows of the rules whose commands have no further symbols.
        skip: A cached version of `_skip`.
    """

    def __init__(
        self, grammar: Grammar, scores: ParseScores, rules: list[int], length: int
    ) -> None:
        self._grammar, self._scores, self.rules, self.length = grammar, scores, rules, length
        self._commands = [grammar.rules[rule].phrase.command for rule in rules]
        self.complete_rows = [row for row, x in enumerate(self._commands) if len(x) == length]
        self.skip = functools.cache(self._skip)

    @functools.cached_property
    def edges(self) -> dict[str | int, Edge]:
        """The edge for each word or category that can come next."""
        rows_by_symbol = defaultdict(list)
        for row, command in enumerate(self._commands):
            if len(command) > self.length:
                rows_by_symbol[command[self.length]].append(row)
        next_slot, edges = slots_before(self._commands[0])[self.length], {}
        for symbol, rows in rows_by_symbol.items():
            rules = [self.rules[row] for row in rows]
            slots = [self._grammar.slots[x][next_slot] for x in rules if isinstance(symbol, int)]
            longer = Prefix(self._grammar, self._scores, rules, self.length + 1)
            edges[symbol] = Edge(
                longer, np.array(rows), np.array(slots), self._scores.transitions[slots]
            )
        return edges

    def _skip(self, word: str) -> np.ndarray | None:
        """Returns each rule's score for skipping the word here, or None if no rule can skip it."""
        scores = np.array([self._scores.skip(rule, self.length, word) for rule in self.rules])
        return scores[:, None] if np.isfinite(scores).any() else None
