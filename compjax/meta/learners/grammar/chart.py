"""The chart, which sums over all derivations of a command, and reads derivations back off.

It runs the inside algorithm from the shortest spans to the longest, in NumPy. A rule is matched one
symbol at a time, and the chart has a *column* for each symbol of each rule in each of the rule's
subcategories. For a span and a column, it holds two sums:

- `ready`: the symbols before this one match the span, perhaps followed by skipped words.
- `done`: the symbols up to and including this one match the span.

The command gets a marker at each end, and the rules for whole commands read those markers. So they
can skip words at both ends, as other rules can skip words between their symbols.
"""

import itertools
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Rule
from compjax.meta.learners.grammar.scores import Scores

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

_MIN_SHARE = 0.01  # A rule has no columns for the subcategories that it is in more rarely.
_MAX_CELLS = 60_000_000  # A chart has at most this many spans times columns, which take about 1 GB.
_MARKER = " "  # No real word contains a space.


class _Columns(NamedTuple):
    """The columns of a chart. The columns of one rule in one subcategory are adjacent."""

    rule: np.ndarray
    word: np.ndarray  # the id of the word to read, or -1 for a slot
    gap: np.ndarray  # the gap before the symbol, or -1 for the first symbol
    weight: np.ndarray  # the rule's probability in its first column, and otherwise 0
    state: np.ndarray  # the rule's state in its last column, -2 if that is a root, and otherwise -1
    slot: np.ndarray  # for a slot, its index into the weights
    fillers: np.ndarray  # for a slot, the probability of each state of its filler


class Parser:
    """A grammar with fixed weights, which makes a chart for each command."""

    def __init__(self, grammar: "Grammar", scores: Scores, rare: float = 0) -> None:
        """Leaves out the rules that have at most `rare` uses, unless they only read words."""
        self.grammar, self.scores = grammar, scores
        self.ids, rows = {_MARKER: 0}, []
        self._words: dict[int, set[str]] = {}
        in_slots = {x for rule in grammar.rules for x in rule.phrase.slots}
        uses = np.asarray(grammar.table.uses)
        no_filler = np.zeros(scores.fillers.shape[2])
        for number, (category, (command, _)) in enumerate(grammar.rules):
            forms = [(_MARKER, *command, _MARKER)] if category == SENTENCE else []
            if category in in_slots and command[1:] and grammar.slots[number]:
                forms.append(command)
            if uses[number] <= rare or not forms:
                continue
            self._words[number] = {x for x in command if isinstance(x, str)}
            likely = np.flatnonzero(scores.shares[number] >= _MIN_SHARE)
            for symbols, k in itertools.product(forms, likely):
                is_root, slots = symbols[0] == _MARKER, iter(grammar.slots[number])
                weight = scores.rules[number, k] * (scores.root[k] if is_root else 1)
                state = -2 if is_root else scores.states[number] + k
                for n, symbol in enumerate(symbols):
                    is_word = isinstance(symbol, str)
                    rows.append((
                        number,
                        self.ids.setdefault(symbol, len(self.ids)) if is_word else -1,  # type: ignore[arg-type]
                        scores.gaps[number] + n - is_root if n else -1,
                        0 if n else weight,
                        state if n == len(symbols) - 1 else -1,
                        slot := 0 if is_word else next(slots),
                        no_filler if is_word else scores.fillers[slot, k],
                    ))  # fmt: skip
        self._columns = _Columns(*map(np.array, zip(*rows, strict=True))) if rows else None
        self.longest_leaf = max(map(len, scores.leaves), default=1)

    def chart(self, command: Words, tokens: Container[str] | None = None) -> "Chart | None":
        """Returns a command's chart, or None if there is no derivation or the chart is too large.

        If `tokens` are given, words are translated into those wherever that is possible.
        """
        if self._columns is None:
            return None
        usable, present = np.zeros(len(self.grammar.rules), bool), set(command)
        usable[[rule for rule, words in self._words.items() if words <= present]] = True
        kept = np.flatnonzero(usable[self._columns.rule])
        if not 0 < len(kept) * (len(command) + 3) ** 2 <= _MAX_CELLS:
            return None
        chart = Chart(self, _Columns(*(x[kept] for x in self._columns)), command, tokens)
        return chart if chart.total > 0 else None


class Chart:
    """The inside probabilities of one command.

    All arrays are indexed by a span's width and its first word, except for `_filled`, which takes
    its width and its end.

    Attributes:
        total: The sum over all derivations, up to a factor. It is 0 if there is none.
    """

    def __init__(
        self, parser: Parser, columns: _Columns, command: Words, tokens: Container[str] | None
    ) -> None:
        self._parser, self._columns, self._tokens = parser, columns, tokens
        self._words = words = (_MARKER, *command, _MARKER)
        size, (rule, word, gap, weight, state, slot, fillers) = len(words), columns
        self._matches = np.equal.outer([parser.ids.get(x, -2) for x in words], word)
        self._skips = np.array([parser.scores.skip(x)[gap] * (gap >= 0) for x in words])
        self._skips[[0, -1]] = 0
        # The slots that begin a rule need no sum over the ways to split a span, so they come last.
        later, first = (np.flatnonzero((word < 0) & x) for x in (gap >= 0, gap < 0))
        slots, count = np.concatenate([later, first]), len(later)
        self._slot_of = np.zeros(len(word), int)
        self._slot_of[slots] = range(len(slots))
        self._fillers, self._last = fillers, last = fillers[slots].T, np.flatnonzero(state >= 0)
        self._novelty = novelty = parser.scores.novelty[slot[slots]].T
        self._to_slots = to_slots = fillers[state[last]] * novelty[parser.scores.kinds[rule[last]]]

        self._ready = ready = np.empty((size + 1, size, len(word)))
        self._done = done = np.empty_like(ready)
        self._filled = filled = np.empty((size + 1, size + 1, len(slots)))
        waiting = np.empty((size + 1, size, count))
        ready[0], done[0] = weight, 0
        self._leaves = self._find_leaves()
        # Each word is scaled by the inverse of its best probability, which prevents underflow.
        self._scales = self._find_scales()
        reading, skipping = (x * self._scales[:, None] for x in (self._matches, self._skips))
        follows = (gap >= 0)[1:].astype(float)
        for width in range(1, size + 1):
            spans = size - width + 1
            before, now = ready[width - 1, :spans], done[width, :spans]
            np.multiply(before, reading[width - 1 :], out=now)
            now[:, later] = np.einsum(
                "mic,mic->ic", waiting[1:width, :spans], filled[width - 1 : 0 : -1, width:, :count]
            )
            filled[width, width:] = now[:, last] @ to_slots
            for start in range(spans) if width <= parser.longest_leaf else ():
                for _, weights in self._leaf_weights(start, width, slice(None)):
                    filled[width, start + width] += weights
            now[:, first] = weight[first] * filled[width, width:, count:]
            np.multiply(before, skipping[width - 1 :], out=ready[width, :spans])
            ready[width, :spans, 1:] += now[:, :-1] * follows
            waiting[width, :spans] = ready[width, :spans][:, later]
            # In a long command the sums drift out of range, and all words then get a new scale.
            if width % 8 == 0 and (peak := now.max()) and not 1e-60 < peak < 1e60:
                factor = peak ** (-1 / width)
                for scaled in (self._scales, reading, skipping):
                    scaled *= factor
                for shorter in range(1, width + 1):
                    for sums in (ready, done, waiting):
                        sums[shorter, : size - shorter + 1] *= factor**shorter
                    filled[shorter, shorter:] *= factor**shorter
        self._roots = done[size, 0] * (state == -2)
        self.total = float(self._roots.sum())

    def _find_leaves(self) -> dict[tuple[int, int], list[tuple[Rule, np.ndarray]]]:
        """Returns the rules without slots that match each span, by its start and its width."""
        scores, leaves = self._parser.scores, {}
        for start in range(1, len(self._words) - 1):
            for width in range(1, self._parser.longest_leaf + 1):
                found = scores.leaves.get(self._words[start : start + width], [])
                found = found + scores.copy(self._words[start]) if width == 1 else found
                if self._tokens is not None:
                    found = [x for x in found if x[0].phrase.target[0] in self._tokens] or found
                if found and start + width < len(self._words):
                    leaves[start, width] = found
        return leaves

    def _leaf_weights(self, start: int, width: int, slots: int | slice) -> list[tuple[Rule, Any]]:
        """Returns each rule without slots that matches a span, and its weight in these slots."""
        scale, first_kind = (
            self._scales[start : start + width].prod(),
            len(self._parser.grammar.rules),
        )
        return [
            (
                x,
                scale
                * states
                @ self._fillers[:, slots]
                * self._novelty[first_kind + x.category, slots],
            )
            for x, states in self._leaves.get((start, width), ())
        ]

    def _find_scales(self) -> np.ndarray:
        best = np.where(self._matches.any(axis=1), 0.1, self._skips.max(axis=1, initial=1e-30))
        for (start, width), found in self._leaves.items():
            if width == 1:
                best[start] = max(best[start], *(x.max() for _, x in found))
        return 3 / best

    def derivation(self, rng: np.random.Generator | None = None) -> Node:
        """Samples a derivation by its probability. Without `rng`, each choice is the likeliest."""

        def choose(weights: np.ndarray) -> int:
            if rng is None:
                return int(weights.argmax())
            totals = weights.cumsum()
            return int(totals.searchsorted(rng.random() * totals[-1], side="right"))

        columns, last, preorder = self._columns, self._last, []
        pending: list[tuple[int, int, int]] = []
        column, start, width = choose(self._roots), 0, len(self._words)
        while True:
            rule = self._parser.grammar.rules[columns.rule[column]]
            is_root, gaps = columns.state[column] == -2, list[Words]()
            # This loop retraces the rule's symbols from right to left.
            while True:
                taken = 1
                if columns.word[column] < 0:
                    taken = width
                    if columns.gap[column] >= 0:
                        filled = self._filled[1:width, start + width, self._slot_of[column]]
                        taken = 1 + choose(filled * self._ready[width - 1 : 0 : -1, start, column])
                    pending.append((column, start + width - taken, taken))
                width -= taken
                if columns.gap[column] < 0:
                    break
                stop = start + width
                while width > 1 and self._skips_last(column, start, width, rng):
                    width -= 1
                gaps.insert(0, self._words[start + width : stop])
                column -= 1
            gaps = gaps if is_root else [(), *gaps, ()]
            preorder.append((rule, tuple(gaps) if any(gaps) else ()))
            while True:
                if not pending:
                    return Node.from_walk(preorder)
                column, start, width = pending.pop()
                slot = self._slot_of[column]
                weights, leaves = self._done[width, start, last] * self._to_slots[:, slot], []
                if (start, width) in self._leaves:
                    leaves = self._leaf_weights(start, width, slot)
                    weights = np.append(weights, [weight for _, weight in leaves])
                if (choice := choose(weights)) < len(last):
                    column = int(last[choice])
                    break
                preorder.append((leaves[choice - len(last)][0], ()))

    def _skips_last(
        self, column: int, start: int, width: int, rng: np.random.Generator | None
    ) -> bool:
        """Decides whether the last word of a span is skipped in the gap before a column."""
        unskipped = self._done[width, start, column - 1] / self._ready[width, start, column]
        return unskipped <= (0.5 if rng is None else rng.random())
