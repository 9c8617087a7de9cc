"""The scores that parsing adds up: learned probabilities, with room for what was never seen."""

import functools
from collections import Counter, defaultdict

import numpy as np
from scipy import sparse

from compjax.meta.learners.grammar.grammar import Grammar

_FLOOR = 0.02  # the least share of a slot's distribution that ignores its rule's subcategory
_POOLED = 0.2  # of that, the share that ignores the slot too
_WORD_USES = 0.3  # that each word is granted in the subcategories of its category's words
_UNLIKE = 1e-5  # the likeness of a filler to a slot that shares nothing with its own slots
_POWER, _UNLIKE_POWER = 2, 6  # one such filler is less likely than two new ones that are alike
_LEFT_RECURSION = 1.5  # one infix rule that never stood in another is tried on the right first
_GAP_USES = 5  # that each gap of a loose rule is granted, of all skipped words
_TINY = 1e-30


def _normalized(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum(axis=-1, keepdims=True) + _TINY)


def _sums(groups: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count, rows.shape[1]))
    np.add.at(found, groups, rows)
    return found


class Scores:
    """Log-probabilities.

    Attributes:
        rules: Of each rule, given its subcategory.
        moves: Of a filler's subcategory, given the slot and its rule's subcategory.
        strangers: For each category and subcategory, of a word that it never had.
        kinds: What each rule counts as in a slot: itself, or any word of its category.
    """

    def __init__(self, grammar: Grammar, subcategories: np.ndarray, moves: np.ndarray) -> None:
        """From the two `distributions` of the weights."""
        self._grammar, count = grammar, len(grammar.rules)
        categories, uses, _ = map(np.asarray, grammar.table)
        is_bare = np.array([not rule.phrase.slots for rule in grammar.rules])
        self.kinds = np.where(is_bare, count + categories, np.arange(count))

        counts = uses[:, None] * subcategories.astype(float)
        totals = _sums(categories, counts, count + 1) + _WORD_USES
        words = _sums(categories[is_bare], counts[is_bare], count + 1)
        granted = _WORD_USES * is_bare[:, None] * _normalized(words)[categories]
        self.rules = np.log((counts + granted) / totals[categories] + _TINY)
        self.strangers = np.log(_WORD_USES * _normalized(words) / totals + _TINY)
        self.moves = np.log(self._smoothed(counts, moves.astype(float)))

        rules, _, slots = (np.asarray(x)[:, 1:].ravel() for x in grammar.trees)
        places = slots[rules >= 0], self.kinds[rules[rules >= 0]]
        shape = len(moves), 2 * count + 1
        self._fillers = sparse.csc_array((np.ones(len(places[0])), places), shape)
        # Anything may be a whole command, so standing alone makes no two phrases alike.
        self._is_inner = np.ones(len(moves), bool)
        for (_, phrase), own in zip(grammar.rules, grammar.slots, strict=True):
            self._is_inner[own] &= grammar.is_loose or len(phrase.command) > 1
        self._infixes = [
            number
            for number, (category, (command, _)) in enumerate(grammar.rules)
            if command[0] == command[-1] == category and not grammar.is_loose
        ]
        self.novelty = functools.cache(self._novelty)

        self._gaps = self._count_gaps() if grammar.is_loose else {}
        self._skipped: Counter[str | None] = Counter()
        for skipped in self._gaps.values():
            self._skipped.update(skipped)
        self._skips = self._skipped.total()
        for rule, place in self._gaps:
            self.rules[rule] += self.skip(rule, place, None)

    def _smoothed(self, counts: np.ndarray, moves: np.ndarray) -> np.ndarray:
        parents, categories = np.zeros(moves.shape[:2]), np.zeros(len(moves), int)
        parents[0, 0] = len(self._grammar.trees.rules)  # type: ignore[arg-type]
        for rule, slots, own in zip(self._grammar.rules, self._grammar.slots, counts, strict=True):
            np.add.at(parents, np.array(slots, int), own)
            categories[slots] = rule.phrase.slots
        of_slot = np.einsum("sk,skl->sl", parents, moves)
        of_category = _normalized(_sums(categories, of_slot, categories.max() + 1))[categories]
        pooled = 0.9 * of_category + 0.1 / moves.shape[1]
        fallback = (1 - _POOLED) * _normalized(of_slot) + _POOLED * pooled
        share = np.maximum(_FLOOR, 1 / (1 + parents))[..., None]
        return (1 - share) * moves + share * fallback[:, None]

    def _novelty(self, kind: int) -> np.ndarray:
        """For each slot, 0 if this kind has filled it, and else the log of its chance to.

        That falls with the slot's uses, and rises with the chance of reaching the kind from it by
        way of one of its fillers and another slot of that filler.
        """
        fillers = self._fillers
        of_slot, of_kind = fillers.sum(axis=1) + _TINY, fillers.sum(axis=0) + _TINY
        own = fillers[:, [kind]].toarray()[:, 0]
        likeness = fillers @ (fillers.T @ (own * self._is_inner / of_slot) / of_kind) / of_slot
        openness = ((fillers > 0).sum(axis=1) + _TINY) / (of_slot + 1)
        power = np.where((likeness > 0) | self._grammar.is_loose, _POWER, _UNLIKE_POWER)
        chances = power * np.log(openness) + np.log(likeness + _UNLIKE)
        if kind in self._infixes:
            chances[[self._grammar.slots[rule][0] for rule in self._infixes]] *= _LEFT_RECURSION
        return np.where(own > 0, 0, chances)

    def _count_gaps(self) -> dict[tuple[int, int], Counter[str | None]]:
        """The words skipped before each slot of a rule, with None for each time that they end."""
        gaps: dict[tuple[int, int], Counter[str | None]] = defaultdict(Counter)
        for root in self._grammar.derivations:
            for node in root.walk():
                for place, words in enumerate(node.skipped):
                    if node is root or 0 < place < len(node.children):
                        gaps[self._grammar.numbers[node.rule], place].update([*words, None])
        return dict(gaps)

    def skip(self, rule: int, place: int, word: str | None) -> float:
        """Of skipping the word there. Only a whole command skips any before or after its slots."""
        if (own := self._gaps.get((rule, place))) is None:
            return -np.inf
        anywhere = (self._skipped[word] + 0.1) / (self._skips + 20)
        return np.log((own[word] + _GAP_USES * anywhere) / (own.total() + _GAP_USES))
