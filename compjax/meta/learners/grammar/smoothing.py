"""Turns the trained weights into the log-probabilities that the parser adds up.

The weights (`weights.py`) are fitted to the training derivations, and so give almost no probability
to anything new. Compositional generalization needs exactly such new combinations, so this module
smooths the weights, and adds three further scores:

- A phrase may fill a slot that it never filled in training, at a cost (`novelty`).
- A word may be used in a category that it never had (`new_word`).
- An approximate grammar may skip a word between two slots (`skip`).

In this module, `k` is a latent subcategory. A *transition* is the probability of the subcategory of
a slot's filler, given the slot and the subcategory of the rule that has the slot.
"""

import functools
from collections import Counter, defaultdict

import numpy as np
from scipy import sparse

from compjax.meta.learners.grammar.grammar import Grammar

_MIN_BACKOFF = 0.02  # At least this share of a transition ignores the rule's subcategory.
_POOLED = 0.2  # This share of that backoff ignores the slot too.
_WORD_PSEUDOCOUNT = 0.3  # Each word gets this many extra uses, spread as its category's words are.
_MIN_SIMILARITY = 1e-5  # This is added to the similarity of a new filler to a slot's old fillers.
# These are the exponents on a slot's openness, for a new filler with and without any similarity.
# One dissimilar filler is thus less likely than two similar ones.
_SIMILAR_POWER, _DISSIMILAR_POWER = 2, 6
# A new nesting of infix rules costs this many times more on the left, so they nest to the right.
_LEFT_NESTING_FACTOR = 1.5
_GAP_PSEUDOCOUNT = 5  # Each gap gets this many extra uses, spread as all skipped words are.
_TINY = 1e-30


def _normalized(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum(axis=-1, keepdims=True) + _TINY)


def _sum_by_group(groups: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return sums


class ParseScores:
    """The smoothed log-probabilities of a grammar with trained weights.

    Attributes:
        rules: `log p(rule | k)`, of shape `(rules, k)`.
        transitions: `log p(filler's k | slot, rule's k)`, of shape `(slots, k, k)`.
        new_word: `log p(a word that the category never had | k)`, of shape `(categories, k)`.
        filler_types: The type that each rule has when it fills a slot. A rule with slots is a type
            of its own. All rules without slots in one category share a type, whose number is the
            number of rules plus the category.
        novelty: A function from a filler type to its score in each slot. See `_novelty`.
    """

    def __init__(
        self, grammar: Grammar, subcategories: np.ndarray, transitions: np.ndarray
    ) -> None:
        """Takes `q(k | rule)` and the transitions, as `weights.distributions` returns them."""
        self._grammar, count = grammar, len(grammar.rules)
        categories, uses, _ = map(np.asarray, grammar.table)
        is_leaf = np.array([not rule.phrase.slots for rule in grammar.rules])
        self.filler_types = np.where(is_leaf, count + categories, np.arange(count))

        # `counts` has the expected uses of each rule in each subcategory.
        counts = uses[:, None] * subcategories.astype(float)
        totals = _sum_by_group(categories, counts, count + 1) + _WORD_PSEUDOCOUNT
        word_counts = _sum_by_group(categories[is_leaf], counts[is_leaf], count + 1)
        pseudocounts = _WORD_PSEUDOCOUNT * is_leaf[:, None] * _normalized(word_counts)[categories]
        self.rules = np.log((counts + pseudocounts) / totals[categories] + _TINY)
        self.new_word = np.log(_WORD_PSEUDOCOUNT * _normalized(word_counts) / totals + _TINY)
        self.transitions = np.log(self._smoothed(counts, transitions.astype(float)))

        # `_fillers` counts how often each filler type has filled each slot in training.
        rules, _, slots = (np.asarray(x)[:, 1:].ravel() for x in grammar.trees)
        indices = slots[rules >= 0], self.filler_types[rules[rules >= 0]]
        shape = len(transitions), 2 * count + 1
        self._fillers = sparse.csc_array((np.ones(len(indices[0])), indices), shape)
        # Anything may be a whole command, so two phrases are not similar just because both can be.
        self._shows_similarity = np.ones(len(transitions), bool)
        for (_, phrase), rule_slots in zip(grammar.rules, grammar.slots, strict=True):
            self._shows_similarity[rule_slots] &= grammar.is_loose or len(phrase.command) > 1
        self._infix_rules = [
            number
            for number, (category, (command, _)) in enumerate(grammar.rules)
            if command[0] == command[-1] == category and not grammar.is_loose
        ]
        self.novelty = functools.cache(self._novelty)

        self._gaps = self._count_gaps() if grammar.is_loose else {}
        self._skipped: Counter[str | None] = Counter()
        for skipped in self._gaps.values():
            self._skipped.update(skipped)
        self._total_skipped = self._skipped.total()
        for rule, gap in self._gaps:  # Every use of a rule ends each of its gaps once.
            self.rules[rule] += self.skip(rule, gap, None)

    def _smoothed(self, counts: np.ndarray, transitions: np.ndarray) -> np.ndarray:
        """Mixes each transition with a backoff, whose share is larger if the transition is rare.

        The backoff is mostly the distribution of subcategories among all fillers of the slot. The
        rest comes from all slots of the same category, and from the uniform distribution.
        """
        # `parents[slot, k]` is the expected number of times that the slot's rule has subcategory k.
        parents, categories = np.zeros(transitions.shape[:2]), np.zeros(len(transitions), int)
        parents[0, 0] = len(self._grammar.trees.rules)  # type: ignore[arg-type]
        for rule, slots, uses in zip(self._grammar.rules, self._grammar.slots, counts, strict=True):
            np.add.at(parents, np.array(slots, int), uses)
            categories[slots] = rule.phrase.slots
        by_slot = np.einsum("sk,skl->sl", parents, transitions)
        by_category = _normalized(_sum_by_group(categories, by_slot, categories.max() + 1))[
            categories
        ]
        pooled = 0.9 * by_category + 0.1 / transitions.shape[1]
        backoff = (1 - _POOLED) * _normalized(by_slot) + _POOLED * pooled
        share = np.maximum(_MIN_BACKOFF, 1 / (1 + parents))[..., None]
        return (1 - share) * transitions + share * backoff[:, None]

    def _novelty(self, filler_type: int) -> np.ndarray:
        """Returns the score of this filler type in each slot, which is 0 if it has filled the slot.

        In any other slot, the score is `power * log(openness) + log(similarity)`:

        ```
        openness   = different filler types of the slot / (uses of the slot + 1)
        similarity = sum p(other type | slot) p(other slot | other type) p(this type | other slot)
        ```

        So a new filler is unlikely in a slot that has had the same few fillers many times. It is
        more likely if it has shared other slots with those fillers.
        """
        fillers = self._fillers
        slot_uses, type_uses = fillers.sum(axis=1) + _TINY, fillers.sum(axis=0) + _TINY
        seen = fillers[:, [filler_type]].toarray()[:, 0]
        similarity = (
            fillers @ (fillers.T @ (seen * self._shows_similarity / slot_uses) / type_uses)
        ) / slot_uses
        openness = ((fillers > 0).sum(axis=1) + _TINY) / (slot_uses + 1)
        power = np.where(
            (similarity > 0) | self._grammar.is_loose, _SIMILAR_POWER, _DISSIMILAR_POWER
        )
        scores = power * np.log(openness) + np.log(similarity + _MIN_SIMILARITY)
        if filler_type in self._infix_rules:
            scores[[self._grammar.slots[x][0] for x in self._infix_rules]] *= _LEFT_NESTING_FACTOR
        return np.where(seen > 0, 0, scores)

    def _count_gaps(self) -> dict[tuple[int, int], Counter[str | None]]:
        """Counts the words that were skipped in each gap of each rule. None counts a gap's ends.

        Gap `i` lies before slot `i`. Only a whole command has gaps before its first slot and after
        its last.
        """
        gaps: dict[tuple[int, int], Counter[str | None]] = defaultdict(Counter)
        for root in self._grammar.derivations:
            for node in root.walk():
                for gap, words in enumerate(node.skipped):
                    if node is root or 0 < gap < len(node.children):
                        gaps[self._grammar.numbers[node.rule], gap].update([*words, None])
        return dict(gaps)

    def skip(self, rule: int, gap: int, word: str | None) -> float:
        """Returns the log-probability of skipping the word in a gap, or for None of ending it."""
        if (counts := self._gaps.get((rule, gap))) is None:
            return -np.inf
        anywhere = (self._skipped[word] + 0.1) / (self._total_skipped + 20)
        return np.log(
            (counts[word] + _GAP_PSEUDOCOUNT * anywhere) / (counts.total() + _GAP_PSEUDOCOUNT)
        )
