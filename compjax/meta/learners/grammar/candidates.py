"""The candidate answers that a grammar proposes for a command, with their scores.

An exact grammar needs only its best candidate. An approximate grammar proposes several, and the
network's own answer competes with them. Each then has this score, to which `GrammarLearner` adds
the network's log-probability:

```
score(y's derivation) - score(the best derivation) + 8 sum_w log p(w is skipped)
```

The sum runs over the words `w` of the command that have no token in the answer `y`. It penalizes an
answer for ignoring a word that usually produces a token.
"""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from compjax.datasets.text.pairs import MAX_LENGTH, Words
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.parsing import Parser
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.smoothing import ParseScores

_SAMPLES = 8  # This many derivations are sampled for each candidate after the best.
# The network's answer gets at least this score for its derivation, even if it has no derivation.
_MIN_NETWORK_SCORE = -5.0
_OMISSION_WEIGHT = 8.0
_CACHED_COMMANDS = 20_000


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
        self, grammar: Grammar, subcategories: np.ndarray, transitions: np.ndarray
    ) -> None:
        """Takes the two arrays that `weights.distributions` returns."""
        self._parser = Parser(grammar, ParseScores(grammar, subcategories, transitions))
        self.candidates = functools.lru_cache(_CACHED_COMMANDS)(self._candidates)
        # These count how often each word produced given tokens in training, or was skipped.
        self._lexicon: dict[str, dict[Words, float]] = defaultdict(Counter)  # type: ignore[arg-type]
        self._skipped: Counter[str] = Counter()
        for root in grammar.derivations if grammar.is_loose else ():
            for node in root.walk():
                self._skipped.update(word for words in node.skipped for word in words)
                if not node.children:
                    (word,), tokens = node.pair()
                    self._lexicon[word][tokens] += 1

    def _candidates(self, command: Words, count: int) -> list[Candidate]:
        """Returns up to `count` candidates with different targets, the best first."""
        by_target: dict[Words, Candidate] = {}
        derivations = self._parser.derive(command, _SAMPLES * (count - 1))
        for root, score in sorted(derivations, key=lambda each: -each[1]):
            target = root.pair(MAX_LENGTH + 1)[1]
            by_target.setdefault(target, Candidate(target, score, root))
        return list(by_target.values())[:count]

    def with_network_answer(self, answer: Words, command: Words, count: int) -> list[Candidate]:
        """Returns the network's answer and up to `count` others, penalized for ignored words."""
        derived = {each.target: each for each in self.candidates(command, count)}
        first = derived.pop(answer, Candidate(answer, _MIN_NETWORK_SCORE))
        return [
            each._replace(
                score=each.score + _OMISSION_WEIGHT * self._omission_score(command, each.target)
            )
            for each in (
                first._replace(score=max(first.score, _MIN_NETWORK_SCORE)),
                *derived.values(),
            )
        ]

    def _omission_score(self, command: Words, target: Words) -> float:
        """Returns the log-probability of skipping every word that has no token in the target."""
        ignored = Counter(command)
        for words, _, starts in alignment.link((command, target), self._lexicon):
            ignored.subtract(command[position] for position in sorted(words)[: len(starts)])
        total = 0.0
        for word, count in ignored.items():
            skipped, linked = self._skipped[word] + 0.2, sum(self._lexicon.get(word, {}).values())
            total += count * np.log(skipped / (skipped + linked))
        return total
