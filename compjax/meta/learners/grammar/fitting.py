"""Fits a grammar's weights, with few subcategories if those are enough.

Spare subcategories learn whatever else is regular in the training set. They count the depth of
nesting, for example, and so hold it against every command that is nested more deeply.
"""

import numpy as np

from compjax.meta.learners.grammar.candidates import Proposer
from compjax.meta.learners.grammar.estimation import Forest, estimate, normalized
from compjax.meta.learners.grammar.grammar import Grammar

_FEW = 8  # An exact grammar first tries this many subcategories.
_CHECKED_PAIRS = 500  # They are enough if they translate about this many training commands rightly.


def fit(
    grammar: Grammar, shares: np.ndarray, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `q(k | rule)` and the transitions, fitted from these. An unused `k` gets zeros."""
    forest, spare = Forest(grammar), shares.shape[1] - _FEW
    if spare > 0 and not grammar.is_loose:
        start = normalized(shares[:, :_FEW]), normalized(transitions[:, :_FEW, :_FEW])
        few = estimate(forest, *start)
        if _translates_training_pairs(grammar, Proposer(grammar, *few, copies=False)):
            padding = (0, 0), (0, spare), (0, spare)
            return np.pad(few[0], padding[:2]), np.pad(few[1], padding)
    return estimate(forest, shares, transitions)


def _translates_training_pairs(grammar: Grammar, proposer: Proposer) -> bool:
    sampled = grammar.steps[:: 1 + len(grammar.steps) // _CHECKED_PAIRS]
    pairs = (grammar.derivation(steps).pair() for steps in sampled)
    return all([x.target for x in proposer.candidates(command, 1)] == [y] for command, y in pairs)
