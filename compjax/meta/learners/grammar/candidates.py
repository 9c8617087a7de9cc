"""The answers that a grammar offers for a command, for a network to choose among."""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from compjax.datasets.text.pairs import MAX_LENGTH, Words
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.parsing import Parser
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.smoothing import Scores

_DRAWS = 8  # derivations for each candidate that is asked for
_OUTSIDER = -5.0  # the least score of the network's own answer, as against the best derivation
_OMISSION = 8.0  # the weight of the log-probability that the words with no token have none
_REMEMBERED = 20_000  # commands


class Candidate(NamedTuple):
    target: Words
    score: float
    derivation: Node | None = None


class Proposer:
    """A grammar with the two `distributions` of its weights."""

    def __init__(self, grammar: Grammar, subcategories: np.ndarray, moves: np.ndarray) -> None:
        self._parser = Parser(grammar, Scores(grammar, subcategories, moves))
        self.derived = functools.lru_cache(_REMEMBERED)(self._derived)
        self._lexicon: dict[str, dict[Words, float]] = defaultdict(Counter)  # type: ignore[arg-type]
        self._skipped: Counter[str] = Counter()
        for root in grammar.derivations if grammar.is_loose else ():
            for node in root.walk():
                self._skipped.update(word for words in node.skipped for word in words)
                if not node.children:
                    (word,), tokens = node.pair()
                    self._lexicon[word][tokens] += 1

    def _derived(self, command: Words, count: int) -> list[Candidate]:
        """Up to `count` with different targets, the best first."""
        found: dict[Words, Candidate] = {}
        derivations = self._parser.derive(command, _DRAWS * (count - 1))
        for root, score in sorted(derivations, key=lambda each: -each[1]):
            target = root.pair(MAX_LENGTH + 1)[1]
            found.setdefault(target, Candidate(target, score, root))
        return list(found.values())[:count]

    def beside(self, own: Words, command: Words, count: int) -> list[Candidate]:
        """A network's `own` answer and up to `count` others. Each pays for the words it ignores."""
        derived = {each.target: each for each in self.derived(command, count)}
        first = derived.pop(own, Candidate(own, _OUTSIDER))
        return [
            each._replace(score=each.score + _OMISSION * self._omissions(command, each.target))
            for each in (first._replace(score=max(first.score, _OUTSIDER)), *derived.values())
        ]

    def _omissions(self, command: Words, target: Words) -> float:
        ignored = Counter(command)
        for words, _, starts in alignment.link((command, target), self._lexicon):
            ignored.subtract(command[place] for place in sorted(words)[: len(starts)])
        total = 0.0
        for word, count in ignored.items():
            skipped, linked = self._skipped[word] + 0.2, sum(self._lexicon.get(word, {}).values())
            total += count * np.log(skipped / (skipped + linked))
        return total
