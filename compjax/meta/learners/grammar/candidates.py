"""The candidate answers that a grammar proposes for a command, with their scores.

An exact grammar needs only its best candidate that is well formed. An approximate grammar proposes
several, and the network's own answer competes with them. Each answer `y` then has this score, to
which `GrammarLearner` adds the network's log-probability:

```
log p_grammar(y | command) + OMISSION_WEIGHT * sum_w log p(w has no token of its own)
```

The first term is estimated from samples. The sum runs over the words `w` of the command that have
no token in `y`. It penalizes an answer for ignoring a word that usually produces a token.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from compjax.datasets.text.pairs import MAX_LENGTH, Words
from compjax.meta.learners.grammar.chart import Chart, Parser
from compjax.meta.learners.grammar.estimation import normalized
from compjax.meta.learners.grammar.exceptions import RARE_SHARE
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.scores import Scores

OMISSION_WEIGHT = 8.0
_SAMPLES = 8  # This many derivations are sampled for each candidate that is asked for.
_UNDERIVED_SCORE = -5.0  # This is the first term for an answer that only the network gives.
_CACHED_COMMANDS = 20_000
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
        self._parser = Parser(
            grammar, Scores(grammar, shares, transitions, copies), _needed_rules(grammar)
        )
        self._is_well_formed = None if grammar.is_loose else is_well_formed
        self.candidates = functools.lru_cache(_CACHED_COMMANDS)(self._candidates)
        # These count how often each word began a translation with each token, or had none.
        self._translated: dict[str, Counter[str]] = defaultdict(Counter)
        self._untranslated = Counter[str]()
        for (_, phrase), uses in grammar.listed():
            for word in (x for x in phrase.command if isinstance(x, str)):
                if phrase.slots or phrase.command[1:]:
                    self._untranslated[word] += uses
                else:
                    self._translated[word][str(phrase.target[0])] += uses
        for (*_, word), count in grammar.skipped.items():
            self._untranslated[word] += count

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
        found = _sampled(chart, _SAMPLES * (count - 1))[:count]
        check = self._is_well_formed
        if not check or check(command, found[0].target):
            return found
        relaxed = self._relaxed_parser.chart(command)
        others = _sampled(relaxed, _RELAXED_SAMPLES) if relaxed else []
        return next(([each] for each in others if check(command, each.target)), found)

    def with_network_answer(self, answer: Words, command: Words, count: int) -> list[Candidate]:
        """Returns the network's answer and up to `count` others, penalized for ignored words."""
        derived = {each.target: each for each in self.candidates(command, count)}
        first = derived.pop(answer, Candidate(answer, _UNDERIVED_SCORE))
        return [
            x._replace(score=x.score + OMISSION_WEIGHT * self._omission_score(command, x.target))
            for x in (first, *derived.values())
        ]

    def _omission_score(self, command: Words, target: Words) -> float:
        """Returns the log-probability that the words without a token in the target need none."""

        def log_untranslated(word: str) -> float:
            untranslated = self._untranslated[word] + 0.2
            return math.log(untranslated / (untranslated + self._translated[word].total()))

        left, total = Counter(target), 0.0
        for word in sorted(filter(self._translated.__contains__, command), key=log_untranslated):
            if tokens := [x for x, _ in self._translated[word].most_common() if left[x]]:
                left[tokens[0]] -= 1
            else:
                total += log_untranslated(word)
        return total


def _needed_rules(grammar: Grammar) -> list[int]:
    """Returns the numbers of the common rules, and of any rule with a word that those lack."""
    common = grammar.common_rules(_NEGLIGIBLE_SHARE * len(grammar.steps))
    words = [{x for x in rule.phrase.command if isinstance(x, str)} for rule in grammar.rules]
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
