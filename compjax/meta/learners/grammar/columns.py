"""Lays a grammar's rules out as the columns of a chart.

A rule is matched one symbol at a time, so a chart has a *column* for each symbol of each rule in
each of the rule's subcategories. A command needs only the rules whose words it has. Many commands
need the same ones, and they share one `Layout`.
"""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from compjax.meta.learners.grammar.rules import SENTENCE, Rule
from compjax.meta.learners.grammar.scores import Scores

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

MARKER = " "
"""The word at each end of a command. No real word contains a space."""
_MIN_SHARE = 0.01  # A rule has no columns for the subcategories that it is in more rarely.


class Columns(NamedTuple):
    """The columns of a chart. The columns of one rule in one subcategory are adjacent."""

    rule: np.ndarray
    word: np.ndarray  # the id of the word to read, or -1 for a slot
    gap: np.ndarray  # the gap before the symbol, or -1 for the first symbol
    weight: np.ndarray  # the rule's probability in its first column, and otherwise 0
    state: np.ndarray  # the rule's state in its last column, -2 if that is a root, and otherwise -1
    slot: np.ndarray  # for a slot, its index into the weights
    subcategory: np.ndarray


def columns_of(
    grammar: "Grammar", scores: Scores, rules: Iterable[int]
) -> tuple[Columns | None, dict[str, int]]:
    """Returns the columns of the rules with these numbers, and the id of each word in them."""
    ids, rows = {MARKER: 0}, []
    in_slots = {x for rule in grammar.rules for x in rule.phrase.slots}
    for number in rules:
        category, (command, _) = grammar.rules[number]
        forms = [(MARKER, *command, MARKER)] if category == SENTENCE else []
        if category in in_slots and command[1:] and grammar.slots[number]:
            forms.append(command)
        likely = np.flatnonzero(scores.shares[number] >= _MIN_SHARE)
        for symbols, k in itertools.product(forms, likely):
            is_root, slots = symbols[0] == MARKER, iter(grammar.slots[number])
            weight = scores.rules[number, k] * (scores.root[k] if is_root else 1)
            state = -2 if is_root else scores.states[number] + k
            for n, symbol in enumerate(symbols):
                rows.append((
                    number,
                    ids.setdefault(symbol, len(ids)) if isinstance(symbol, str) else -1,
                    scores.gaps[number] + n - is_root if n else -1,
                    0 if n else weight,
                    state if n == len(symbols) - 1 else -1,
                    0 if isinstance(symbol, str) else next(slots),
                    k,
                ))  # fmt: skip
    return (Columns(*map(np.array, zip(*rows, strict=True))) if rows else None), ids


class Layout:
    """Some columns, with the weight of each finished phrase in each of their slots.

    Attributes:
        later: The columns of the slots that follow another symbol.
        first: The columns of the slots that begin a rule.
        slot_of: For a slot's column, its index in `later` followed by `first`.
        last: The columns that finish a phrase.
        to_slots: The weight of the phrase of each column of `last` in each slot.
        size: The most weights that the layout will hold.
    """

    def __init__(self, columns: Columns, scores: Scores) -> None:
        self.columns, (rule, word, gap, _, state, slot, subcategory) = columns, columns
        self.later, self.first = (np.flatnonzero((word < 0) & x) for x in (gap >= 0, gap < 0))
        slots = np.concatenate([self.later, self.first])
        self.slot_of = np.zeros(len(word), int)
        self.slot_of[slots] = range(len(slots))
        self.last = last = np.flatnonzero(state >= 0)
        self._fillers = scores.fillers[slot[slots], subcategory[slots]].T.copy()
        self._leaf_novelty = scores.novelty[slot[slots], len(scores.kinds) :].T.copy()
        self._leaves: dict[int, np.ndarray] = {}
        # A slot's weights say little about a kind of phrase that it never had. So such a phrase
        # gets the geometric mean of its state's weight in the slot and its state's frequency.
        kinds, kind_of = np.unique(scores.kinds[rule[last]], return_inverse=True)
        novelty = scores.novelty[:, kinds].T[:, slot[slots]]
        usual = self._fillers[state[last]]
        self.to_slots = np.sqrt(usual * scores.prior[state[last], None])
        self.to_slots *= (novelty * (novelty < 1))[kind_of]
        usual *= (novelty >= 1)[kind_of]
        self.to_slots += usual
        self.size = len(slots) * (len(last) + len(scores.prior) + len(scores.leaves))

    def in_slots(self, done: np.ndarray) -> np.ndarray:
        """Returns each span's weight in each slot, given its weight in each column.

        This product takes much of a large grammar's time, so it is computed in single precision.
        Each span is scaled by its largest weight, which keeps it within that range.
        """
        finished = done[:, self.last]
        peaks = finished.max(axis=1, keepdims=True, initial=1e-300)
        return (finished / peaks).astype(np.float32) @ self.to_slots * peaks

    def leaf(self, rule: Rule, states: np.ndarray) -> np.ndarray:
        """Returns the weight in each slot of a rule without slots, as `Scores` lists it."""
        if id(states) not in self._leaves:
            weights = states.astype(np.float32) @ self._fillers
            self._leaves[id(states)] = weights.astype(float) * self._leaf_novelty[rule.category]
        return self._leaves[id(states)]
