"""The probabilities that the chart parses with, which are a grammar's weights after smoothing.

A test of compositional generalization puts words and phrases where training never had them, so
nothing may have the probability zero. A *state* is a subcategory of a category. Two states are
*similar* if they share rules or slots, and a phrase of one state may stand for a similar state at a
cost. For example, a noun with a prepositional phrase may have appeared only as an object. It can
still be a subject, because plain nouns have appeared as both.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.estimation import normalized
from compjax.meta.learners.grammar.rules import PHRASE, Phrase, Rule
from compjax.meta.learners.grammar.skipping import GAP_PSEUDOCOUNT

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

_FLOOR = 1e-3  # Any two states are at least about this similar.
_CACHED_WORDS = 10_000
_SPREAD = 0.1  # This share of the smoothing goes one step further, to the next similar states.


class Scores:
    """The smoothed probabilities of a grammar with trained weights.

    Attributes:
        states: The index of the first state of each rule's category.
        shares: `q(k | rule)`, of shape `(rules, k)`.
        rules: `p(rule | k)`, of shape `(rules, k)`, times the probability that all its gaps end.
        root: The probability of each subcategory of a whole command.
        fillers: `p(the filler's state | slot, k)`, of shape `(slots, k, states)`.
        leaves: For some words, each rule without slots that reads them, with its `p(rule | state)`.
        kinds: The kind of each rule. A rule with slots is a kind of its own, and the other rules of
            a category share one kind, which is the number of rules plus that category.
        novelty: The factor by which each slot penalizes each kind of filler that it never had.
        prior: The share of all phrases that each state has.
        gaps: For each rule, the index of the gap before its first symbol.
    """

    def __init__(
        self,
        grammar: "Grammar",
        shares: np.ndarray,
        transitions: np.ndarray,
        copies: bool,
        ignored: Callable[[str], float] | None = None,
    ) -> None:
        """Takes `q(k | rule)` and the transitions, and whether new words may be copied.

        `ignored` gives the probability that a word has no token of its own. If it is passed, the
        probability of skipping a word is multiplied by its square.
        """
        self._ignored = ignored
        self._grammar, self.shares, size = grammar, shares.astype(float), shares.shape[1]
        categories, uses, _ = map(np.asarray, grammar.table)
        self._is_leaf = np.array([not slots for slots in grammar.slots])
        self.states, self.root = categories * size, transitions[0, 0].astype(float)
        own = self.states[:, None] + np.arange(size)
        # These are the expected uses of each rule in each state, and of each slot with each pair of
        # its rule's subcategory and its filler's state.
        counts = np.zeros((len(uses), (categories.max() + 1) * size))
        np.put_along_axis(counts, own, uses[:, None] * self.shares, axis=1)
        filled = np.zeros((len(transitions), size, counts.shape[1]))
        owners = np.zeros(len(filled), int)
        for number, (rule, slots) in enumerate(zip(grammar.rules, grammar.slots, strict=True)):
            owners[slots] = number
            for slot, category in zip(slots, rule.phrase.slots, strict=True):
                expected = counts[number, own[number], None] * transitions[slot]
                filled[slot, :, category * size : (category + 1) * size] += expected

        similar = _similarity(self._shared_rules(counts, own, transitions), filled)
        self.fillers = _smooth_fillers(filled, similar, own[owners]).astype(np.float32)
        totals = counts.sum(axis=0) + 1
        self.prior = normalized(totals).astype(np.float32)
        self.rules = np.take_along_axis(counts / totals, own, axis=1)
        self._smooth_leaves(counts, similar, totals, copies)
        self._count_gaps(uses)
        self.kinds = np.where(self._is_leaf, len(uses) + categories, np.arange(len(uses)))
        self.novelty = self._novelty(len(transitions)).astype(np.float32)
        self._skip_cache: dict[str, np.ndarray] = {}

    def _shared_rules(
        self, counts: np.ndarray, own: np.ndarray, transitions: np.ndarray
    ) -> np.ndarray:
        """Counts how often each two states use the same rule, with the same kinds of filler."""
        shared = counts[self._is_leaf].T @ normalized(counts[self._is_leaf])
        for number in np.flatnonzero(~self._is_leaf):
            overlap = np.outer(counts[number, own[number]], self.shares[number])
            for root in np.sqrt(transitions[self._grammar.slots[number]]):
                overlap *= (root @ root.T) ** 2
            shared[np.ix_(own[number], own[number])] += overlap
        return shared

    def _smooth_leaves(
        self, counts: np.ndarray, similar: np.ndarray, totals: np.ndarray, copies: bool
    ) -> None:
        """Gives each rule without slots one extra use, spread like its category's other words."""
        categories = np.asarray(self._grammar.table.categories)
        typical = np.zeros((categories.max() + 1, len(totals)))
        np.add.at(typical, categories[self._is_leaf], normalized(counts[self._is_leaf]))
        typical, near = normalized(typical), normalized(counts) @ similar
        self.leaves: dict[Words, list[tuple[Rule, np.ndarray]]] = defaultdict(list)
        self._copy = np.zeros(len(totals))
        for number in np.flatnonzero(self._is_leaf):
            rule = category, (command, target) = self._grammar.rules[number]
            smoothed = counts[number] + typical[category] + _SPREAD * near[number]
            self.leaves[cast(Words, command)].append((rule, smoothed / totals))
            # By the Good-Turing estimate, new words are copied as often as words were copied once.
            if copies and command == target and counts[number].sum() < 1.5:
                self._copy += smoothed / totals / (2 * len(self._grammar.words))

    def copy(self, word: str) -> list[tuple[Rule, np.ndarray]]:
        """Returns a rule that copies a word, if the grammar copies words and lacks that rule."""
        phrase = Phrase((word,), (word,))
        is_new = all(known.phrase != phrase for known, _ in self.leaves.get((word,), ()))
        return [(Rule(PHRASE, phrase), self._copy)] if is_new and self._copy.any() else []

    def _novelty(self, slot_count: int) -> np.ndarray:
        """Penalizes a new filler less if the slot takes many kinds, or if similar slots take it."""
        rules, _, slots = (np.asarray(x)[:, 1:].ravel() for x in self._grammar.trees)
        by_rule = np.zeros((slot_count, len(self.kinds)))
        np.add.at(by_rule, (slots[rules >= 0], rules[rules >= 0]), 1)
        seen = np.zeros((slot_count, len(self.kinds) + len(self._copy) // len(self.root)))
        np.add.at(seen.T, self.kinds, by_rule.T)
        # Slots are similar if the same words and rules have filled them.
        alike = normalized(by_rule) @ normalized(by_rule.T) @ normalized(seen)
        uses = seen.sum(axis=1, keepdims=True)
        openness = ((seen > 0).sum(axis=1, keepdims=True) + 1) / (uses + 1)
        # A filler may be missing by chance, if it and the slot are both rare.
        by_chance = np.exp(-uses * normalized(seen.sum(axis=0)))
        return np.where(seen > 0, 1, np.maximum(np.sqrt(openness) * (alike + 1e-4), by_chance))

    def _count_gaps(self, uses: np.ndarray) -> None:
        sizes = [len(rule.phrase.command) + 1 for rule in self._grammar.rules]
        self.gaps = np.cumsum([0, *sizes])
        self._skipped: dict[str, Counter[int]] = defaultdict(Counter)
        ends, skips = np.repeat(uses.astype(float), sizes), np.zeros(self.gaps[-1])
        for (rule, gap, word), count in self._grammar.skipped.items():
            self._skipped[word][self.gaps[rule] + gap] += count
            skips[self.gaps[rule] + gap] += count
        # Only a whole command can skip words before its first symbol, and after its last.
        is_open, is_inner = np.ones(len(ends), bool), self.states > 0
        is_open[self.gaps[:-1][is_inner]] = is_open[self.gaps[1:][is_inner] - 1] = False
        self._skips = skips.sum()
        self._rate = (self._skips + 0.01) / (self._skips + ends[is_open].sum() + 1)
        self._totals = ends + skips + GAP_PSEUDOCOUNT
        ending = np.where(is_open, (ends + GAP_PSEUDOCOUNT * (1 - self._rate)) / self._totals, 1)
        self.rules *= np.multiply.reduceat(ending, self.gaps[:-1])[:, None]
        self._rare_skips = 1 + sum(gaps.total() == 1 for gaps in self._skipped.values())

    def skip(self, word: str) -> np.ndarray:
        """Returns the probability that each gap skips a word next."""
        word = word if word in self._grammar.words else ""  # All unknown words are alike.
        if (found := self._skip_cache.get(word)) is None:
            if len(self._skip_cache) >= _CACHED_WORDS:
                self._skip_cache.clear()
            factor = self._ignored(word) ** 2 if self._ignored else 1
            self._skip_cache[word] = found = self._skip(word) * factor
        return found

    def _skip(self, word: str) -> np.ndarray:
        gaps, words = self._skipped.get(word, Counter()), self._grammar.words
        # A word that rules have often read is less likely to be skipped than a new word.
        unseen = self._rare_skips / (1 + len(words)) / (1 + words.get(word, 0))
        anywhere = (gaps.total() + unseen) / (self._skips + self._rare_skips)
        counts = np.full(len(self._totals), GAP_PSEUDOCOUNT * self._rate * anywhere)
        counts[list(gaps)] += list(gaps.values())
        return counts / self._totals


def _similarity(rules: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Returns the probability that a short random walk leads from each state to each other state.

    A step of the walk draws a rule or a slot that the state was used with, and then a state that
    this rule or slot was used with.
    """
    contexts = slots.reshape(-1, rules.shape[1])
    step = normalized(rules + contexts.T @ normalized(contexts))
    np.fill_diagonal(step, 0)
    step = normalized(step + _FLOOR * normalized(slots.sum(axis=(0, 1))))
    return (1 - _SPREAD) * np.linalg.solve(np.eye(len(step)) - _SPREAD * step, step)


def _smooth_fillers(filled: np.ndarray, similar: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Turns each slot's counts into probabilities. `owners` has the states of each slot's rule.

    Each subcategory of a rule gets one extra filler from the rule's similar subcategories. Each
    slot then gets one extra filler of a state that is similar to its usual ones.
    """
    near = similar[owners[:, :, None], owners[:, None]] + _FLOOR * (1 + np.eye(filled.shape[1]))
    uses = filled.sum(axis=2, keepdims=True)
    share = np.maximum(2 * _FLOOR, 1 / (1 + uses))
    fillers = (1 - share) * normalized(filled) + share * normalized(near @ filled)
    return fillers + fillers @ similar / (1 + uses.sum(axis=1, keepdims=True))
