"""Fits a grammar's weights by expectation maximization, on the host.

The derivations are fixed, so only the subcategories of their nodes are hidden. The E step is the
inside-outside algorithm. It visits each distinct subtree once, however many pairs share it.
"""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from compjax import host_progress

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

ROUNDS = 80
STRETCH = 1.8
"""Each round goes this many times as far as plain EM would, in the logarithms of the weights."""
_PLAIN_ROUNDS = 3  # This many rounds at the start and at the end are not stretched.
_TINY = 1e-30


class _Level(NamedTuple):
    """The distinct subtrees of one height, and the edges from their roots to their children."""

    nodes: np.ndarray
    edges: list[tuple[int, np.ndarray, np.ndarray]]  # a slot, and the parents and children in it
    to_children: sparse.csr_array  # It sums a value for each edge into one for each child.
    children: np.ndarray  # the distinct children, which are the rows of that matrix


class Forest:
    """The distinct subtrees of a grammar's derivations."""

    def __init__(self, grammar: "Grammar") -> None:
        numbers: dict[tuple[int, ...], int] = {}
        roots = Counter[int]()
        for derivation in grammar.steps:
            stack: list[int] = []
            for rule, *_ in reversed(derivation):
                key = rule, *[stack.pop() for _ in grammar.slots[rule]]
                stack.append(numbers.setdefault(key, len(numbers)))
            roots[stack[0]] += 1
        heights: list[int] = []
        edges: dict[int, dict[tuple[int, int], list]] = defaultdict(lambda: defaultdict(list))
        for node, (rule, *children) in enumerate(numbers):
            heights.append(1 + max((heights[x] for x in children), default=-1))
            for index, child in enumerate(children):
                edges[heights[node]][grammar.slots[rule][index], index].append((node, child))
        self._levels = []
        for _, by_slot in sorted(edges.items()):
            listed: list[Any] = [(slot, *np.array(each).T) for (slot, _), each in by_slot.items()]
            distinct, rows = np.unique(np.concatenate([x[2] for x in listed]), return_inverse=True)
            nodes = np.unique(np.concatenate([x[1] for x in listed]))
            self._levels.append(_Level(nodes, listed, _summing(rows), distinct))
        self._rules = np.array([key[0] for key in numbers])
        self._roots, self._counts = np.array(list(roots.items())).T
        self._categories, self._uses, self._tied = map(np.asarray, grammar.table)
        self._to_rules = _summing(self._tied[self._rules], len(self._tied))

    def improved(
        self, shares: np.ndarray, transitions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Takes one step from `q(k | rule)` and the transitions, and returns their new values.

        The third result is the log-likelihood of the derivations before the step.
        """
        uses = self._uses[:, None] * shares[self._tied]
        totals = _summing(self._categories) @ uses
        inside = (uses / (totals[self._categories] + _TINY))[self._rules]
        log_scales, messages = np.zeros(len(inside)), {}
        for height, level in enumerate(self._levels):
            for number, (slot, parents, children) in enumerate(level.edges):
                messages[height, number] = message = inside[children] @ transitions[slot].T + _TINY
                inside[parents] *= message / (peak := message.max(axis=1))[:, None]
                log_scales[parents] += log_scales[children] + np.log(peak)
            sums = inside[level.nodes].sum(axis=1) + _TINY
            inside[level.nodes] /= sums[:, None]
            log_scales[level.nodes] += np.log(sums)

        at_roots = inside[self._roots] * transitions[0, 0]
        log_likelihood = self._counts @ (np.log(at_roots.sum(axis=1)) + log_scales[self._roots])
        expected, counts = np.zeros_like(inside), np.zeros_like(transitions)
        expected[self._roots] = self._counts[:, None] * normalized(at_roots)
        counts[0] = expected[self._roots].sum(axis=0)
        for height, level in reversed(list(enumerate(self._levels))):
            passed = []
            for number, (slot, parents, children) in enumerate(level.edges):
                outside, below = expected[parents] / messages[height, number], inside[children]
                counts[slot] += outside.T @ below * transitions[slot]
                passed.append(outside @ transitions[slot] * below)
            expected[level.children] += level.to_children @ np.concatenate(passed)
        by_rule = (self._to_rules @ expected)[self._tied]
        return normalized(by_rule + 1e-9), normalized(counts + 1e-9), float(log_likelihood)


def estimate(
    forest: Forest,
    shares: np.ndarray,
    transitions: np.ndarray,
    rounds: int = ROUNDS,
    stretch: float = STRETCH,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `q(k | rule)` and the transitions that these initial ones converge towards.

    Plain EM can spend a hundred rounds on a plateau before two subcategories separate. So its steps
    are overrelaxed (Salakhutdinov and Roweis 2003), and one that lowers the likelihood is undone.
    """
    weights = plain = [shares, transitions]
    best = -np.inf
    for number in range(rounds):
        host_progress.report(f"fitting the grammar's weights, round {number + 1} of {rounds}")
        *improved, likelihood = forest.improved(*weights)
        if likelihood < best and weights is not plain:
            weights = plain
            continue
        before, best = weights, likelihood
        weights = plain = improved
        if stretch != 1 and _PLAIN_ROUNDS <= number < rounds - _PLAIN_ROUNDS:
            weights = [
                normalized(new * np.clip(new / (old + _TINY), 0.1, 10) ** (stretch - 1))
                for old, new in zip(before, plain, strict=True)
            ]
    return weights[0], weights[1]


def normalized(counts: np.ndarray) -> np.ndarray:
    """Scales each row to sum to one. A row of zeros stays as it is."""
    return counts / (counts.sum(axis=-1, keepdims=True) + _TINY)


def _summing(groups: np.ndarray, count: int = 0) -> sparse.csr_array:
    """Returns the matrix that sums the rows of another matrix by their groups."""
    shape = max(count, groups.max() + 1), len(groups)
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape)
