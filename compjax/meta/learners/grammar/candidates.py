"""The candidate answers that a grammar proposes for a command, with their scores.

An exact grammar needs only its best candidate that is well formed. An approximate grammar proposes
several, and the network's own answer competes with them. Each answer `y` then has this score, to
which `GrammarLearner` adds the network's log-probability:

```
log p_grammar(y | command) + the penalties of `plausibility.py`
```

The first term is estimated from samples.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from compjax.datasets.text.pairs import MAX_LENGTH, Words
from compjax.meta.learners.grammar.chart import Chart, Parser
from compjax.meta.learners.grammar.estimation import normalized
from compjax.meta.learners.grammar.exceptions import RARE_SHARE
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.plausibility import Plausibility
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.scores import Scores

_SAMPLES = 32  # This many derivations are sampled for each candidate that is asked for.
_UNDERIVED_SCORE = -10.0  # This is the first term for an answer that only the network gives.
_CACHED_COMMANDS = 50_000  # A run asks for its development lines again after its test lines.
# Induction leaves many rules that only a few pairs of a large training set use, and they would take
# most of the parser's time. It leaves out those with at most this many uses for each pair.
_NEGLIGIBLE_SHARE = 1e-4
# After an ill-formed answer, this many derivations are sampled, in which this share of each slot's
# probability ignores the subcategory of the parent.
_RELAXED_SAMPLES, _RELAXED_SHARE = 32, 0.3

Check = Callable[[Words, Words], bool]
"""A function that says whether a command's answer is well formed."""


class Candidate(NamedTuple):
    """A possible answer. It has no derivation if only the network proposed it."""

    target: Words
    score: float
    derivation: Node | None = None


class Proposer:
    """A grammar with fixed weights, which proposes answers to commands.

    Attributes:
        candidates: A cached version of `_candidates`.
    """

    def __init__(
        self,
        grammar: Grammar,
        shares: np.ndarray,
        transitions: np.ndarray,
        copies: bool,
        is_well_formed: Check | None = None,
    ) -> None:
        """Takes the two arrays that `weights.distributions` returns, as `Scores` does."""
        self._grammar, self._weights, self._copies = grammar, (shares, transitions), copies
        # The penalty for ignoring a word can only choose among samples, so it guides them too.
        ignored = self._plausibility.ignored if grammar.is_loose else None
        scores = Scores(grammar, shares, transitions, copies, ignored)
        self._parser = Parser(grammar, scores, _needed_rules(grammar))
        self._is_well_formed = None if grammar.is_loose else is_well_formed
        self.candidates = functools.lru_cache(_CACHED_COMMANDS)(self._candidates)

    @functools.cached_property
    def _plausibility(self) -> Plausibility:
        return Plausibility(self._grammar, self._copies)

    @functools.cached_property
    def _coarse_parser(self) -> Parser:
        """A parser without subcategories, whose chart is small enough for a very long command."""
        shares, transitions = (normalized(x[..., :1] + 1) for x in self._weights)
        return Parser(
            self._grammar, Scores(self._grammar, shares, transitions[:, :1], self._copies)
        )

    @functools.cached_property
    def _relaxed_parser(self) -> Parser:
        """A parser without rare rules, whose slots accept more of the fillers seen elsewhere."""
        shares, transitions = self._weights
        mean = transitions.mean(axis=1, keepdims=True)
        mixed = _RELAXED_SHARE * mean + (1 - _RELAXED_SHARE) * transitions
        scores = Scores(self._grammar, shares, mixed, self._copies)
        common = self._grammar.common_rules(RARE_SHARE * len(self._grammar.steps))
        return Parser(self._grammar, scores, common)

    def _chart(self, command: Words) -> Chart | None:
        return self._parser.chart(command) or self._coarse_parser.chart(command)

    def _candidates(self, command: Words, count: int) -> list[Candidate]:
        """Returns up to `count` candidates with different targets, the best first."""
        if not (count and (chart := self._chart(command))):
            return []
        found, check = _sampled(chart, _SAMPLES * (count - 1)), self._is_well_formed
        if self._grammar.is_loose:
            found = sorted((self._penalized(command, x) for x in found), key=lambda x: -x.score)
        found = found[:count]
        if not check or check(command, found[0].target):
            return found
        relaxed = self._relaxed_parser.chart(command)
        others = _sampled(relaxed, _RELAXED_SAMPLES) if relaxed else []
        return next(([each] for each in others if check(command, each.target)), found)

    def with_network_answer(self, answer: Words, command: Words, count: int) -> list[Candidate]:
        """Returns the network's answer and up to `count` others, with their penalties."""
        derived = {each.target: each for each in self.candidates(command, count)}
        first = derived.pop(answer, None)
        first = first or self._penalized(command, Candidate(answer, _UNDERIVED_SCORE))
        return [first, *derived.values()]

    def _penalized(self, command: Words, candidate: Candidate) -> Candidate:
        penalty = self._plausibility(command, candidate.target)
        return candidate._replace(score=candidate.score + penalty)


def _needed_rules(grammar: Grammar) -> list[int]:
    """Returns the numbers of the common rules, and of any rule with a word that those lack."""
    common = grammar.common_rules(_NEGLIGIBLE_SHARE * len(grammar.steps))
    words = [set(rule.phrase.words) for rule in grammar.rules]
    known = set().union(*(words[number] for number in common))
    return sorted({*common, *(number for number, own in enumerate(words) if own - known)})


def _sampled(chart: Chart, samples: int) -> list[Candidate]:
    """Returns the targets of the best derivation and of some samples, the commonest first."""
    rng, by_target = np.random.default_rng(0), defaultdict(list)
    roots = [chart.derivation(), *(chart.derivation(rng) for _ in range(samples))]
    for root in roots:
        by_target[root.pair(MAX_LENGTH + 1)[1]].append(root)
    found = [Candidate(y, math.log(len(x) / len(roots)), x[0]) for y, x in by_target.items()]
    return sorted(found, key=lambda each: -each.score)
