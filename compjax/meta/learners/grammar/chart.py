"""The chart, which sums over all derivations of a command, and reads derivations back off.

It runs the inside algorithm from the shortest spans to the longest, in NumPy. For a span and
a column, which stands for one symbol of a rule (`columns.py`), the chart holds two sums:

- `ready`: the symbols before this one match the span, perhaps followed by skipped words.
- `done`: the symbols up to and including this one match the span.

The command gets a marker at each end, and the rules for whole commands read those markers. So they
can skip words at both ends, as other rules can skip words between their symbols.
"""

import bisect
import math
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING

import numpy as np

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.columns import MARKER, Columns, Layout, columns_of
from compjax.meta.learners.grammar.rules import Node, Rule
from compjax.meta.learners.grammar.scores import Scores

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

_MAX_CELLS = 60_000_000  # A chart has at most this many spans times columns, which take about 1 GB.
_CACHED_NUMBERS = 20_000_000  # The layouts that a parser keeps hold about this many weights.


class Parser:
    """A grammar with fixed weights, which makes a chart for each command."""

    def __init__(
        self, grammar: "Grammar", scores: Scores, rules: Iterable[int] | None = None
    ) -> None:
        """Uses the rules with these numbers, or else all, and every rule that only reads words."""
        self.grammar, self.scores = grammar, scores
        numbers = range(len(grammar.rules)) if rules is None else rules
        self._columns, self.ids = columns_of(grammar, scores, numbers)
        self._words = {
            number: frozenset(grammar.rules[number].phrase.words)
            for number in (np.unique(self._columns.rule) if self._columns else ())
        }
        self._layouts: dict[frozenset[str], Layout] = {}  # The newest comes first.
        self.longest_leaf = max(map(len, scores.leaves), default=1)

    def chart(self, command: Words, tokens: Container[str] | None = None) -> "Chart | None":
        """Returns a command's chart, or None if there is no derivation or the chart is too large.

        If `tokens` are given, words are translated into those wherever that is possible.
        """
        if self._columns is None:
            return None
        present = frozenset(filter(self.ids.__contains__, command))
        layout = self._layouts.get(present)
        if layout:
            columns = layout.columns
        else:
            usable = np.zeros(len(self.grammar.rules), bool)
            usable[[rule for rule, words in self._words.items() if words <= present]] = True
            kept = usable[self._columns.rule]
            columns = Columns(*(x[kept] for x in self._columns))
        if not 0 < len(columns.rule) * (len(command) + 3) ** 2 <= _MAX_CELLS:
            return None
        if not layout:
            layout = Layout(columns, self.scores)
            # Threads may share a parser, so the dictionary is replaced and never changed.
            kept_layouts, held = {present: layout}, layout.size
            for words, other in self._layouts.items():
                if (held := held + other.size) <= _CACHED_NUMBERS:
                    kept_layouts[words] = other
            self._layouts = kept_layouts
        chart = Chart(self, layout, command, tokens)
        return chart if chart.total > 0 else None


class Chart:
    """The inside probabilities of one command.

    All arrays are indexed by a span's width and its first word, except for `_filled`, which takes
    its width and its end.

    Attributes:
        total: The sum over all derivations, up to a factor. It is 0 if there is none.
    """

    def __init__(
        self, parser: Parser, layout: Layout, command: Words, tokens: Container[str] | None
    ) -> None:
        self._parser, self._layout, self._tokens = parser, layout, tokens
        self._words = words = (MARKER, *command, MARKER)
        size, (_, word, gap, weight, *_) = len(words), layout.columns
        self._matches = np.equal.outer([parser.ids.get(x, -2) for x in words], word)
        self._skips = np.array([parser.scores.skip(x)[gap] for x in words]) * (gap >= 0)
        self._skips[[0, -1]] = 0
        # The slots that begin a rule need no sum over the ways to split a span, so they come last.
        later, first, count = layout.later, layout.first, len(layout.later)

        self._ready = ready = np.empty((size + 1, size, len(word)))
        self._done = done = np.empty_like(ready)
        self._filled = filled = np.empty((size + 1, size + 1, count + len(first)))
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
            filled[width, width:] = layout.in_slots(now)
            for start in range(spans) if width <= parser.longest_leaf else ():
                for _, weights in self._leaf_weights(start, width):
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
        self.total = float(self._root_weights().sum())
        self._choices: dict[tuple, tuple[int, np.ndarray]] = {}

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

    def _leaf_weights(self, start: int, width: int) -> list[tuple[Rule, np.ndarray]]:
        """Returns each rule without slots that matches a span, and its weight in each slot."""
        found = self._leaves.get((start, width), ())
        scale = math.prod(self._scales[start : start + width]) if found else 0
        return [(rule, scale * self._layout.leaf(rule, states)) for rule, states in found]

    def _find_scales(self) -> np.ndarray:
        best = np.where(self._matches.any(axis=1), 0.1, self._skips.max(axis=1, initial=1e-30))
        for (start, width), found in self._leaves.items():
            if width == 1:
                best[start] = max(best[start], *(x.max() for _, x in found))
        return 3 / best

    def derivation(self, rng: np.random.Generator | None = None) -> Node:
        """Samples a derivation by its probability. Without `rng`, each choice is the likeliest."""

        def choose(weights: Callable[..., np.ndarray], *place: int) -> int:
            """Picks one of `weights(*place)`, which all samples from this chart compute once."""
            if (key := (weights, *place)) not in self._choices:
                options = weights(self, *place)
                self._choices[key] = int(options.argmax()), options.cumsum()
            best, totals = self._choices[key]
            return best if rng is None else bisect.bisect(totals, rng.random() * totals[-1])

        (rules, words, gaps_before, _, states, *_), last = self._layout.columns, self._layout.last
        preorder, pending = [], list[tuple[int, int, int]]()
        column, start, width = choose(Chart._root_weights), 0, len(self._words)
        while True:
            rule = self._parser.grammar.rules[rules[column]]
            is_root, gaps = states[column] == -2, list[Words]()
            # This loop retraces the rule's symbols from right to left.
            while True:
                taken, is_first = 1, gaps_before[column] < 0
                if words[column] < 0:
                    taken = width if is_first else 1 + choose(Chart._splits, column, start, width)
                    pending.append((column, start + width - taken, taken))
                width -= taken
                if is_first:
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
                if (choice := choose(Chart._fillers, column, start, width)) < len(last):
                    column = int(last[choice])
                    break
                preorder.append((self._leaves[start, width][choice - len(last)][0], ()))

    def _root_weights(self) -> np.ndarray:
        """Returns the weight of each column as the end of the whole command."""
        return self._done[-1, 0] * (self._layout.columns.state == -2)

    def _splits(self, column: int, start: int, width: int) -> np.ndarray:
        """Returns the weight of each number of words, from 1, that a slot takes at a span's end."""
        filled = self._filled[1:width, start + width, self._layout.slot_of[column]]
        return filled * self._ready[width - 1 : 0 : -1, start, column]

    def _fillers(self, column: int, start: int, width: int) -> np.ndarray:
        """Returns the weight in a slot of each phrase over a span. Those without slots are last."""
        layout, slot = self._layout, self._layout.slot_of[column]
        weights = self._done[width, start][layout.last] * layout.to_slots[:, slot]
        if leaves := self._leaf_weights(start, width):
            return np.concatenate([weights, [each[slot] for _, each in leaves]])
        return weights

    def _skips_last(
        self, column: int, start: int, width: int, rng: np.random.Generator | None
    ) -> bool:
        """Decides whether the last word of a span is skipped in the gap before a column."""
        unskipped = self._done[width, start, column - 1] / self._ready[width, start, column]
        return unskipped <= (0.5 if rng is None else rng.random())
