"""The pass `reparsing` of induction, which gives the training pairs likelier derivations.

A pair often has several derivations, and cutting picks one of them blindly. If a word occurs twice,
even its alignment may be wrong. This pass fits weights to the derivations, and parses the pairs
again with only the common rules. A new derivation of the same pair replaces the old one. That is
hard expectation maximization, and the rules that no pair needs any more disappear.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from compjax import host_progress
from compjax.datasets.text.pairs import MAX_LENGTH, Pair
from compjax.meta.learners.grammar.categories import with_categories
from compjax.meta.learners.grammar.chart import Parser
from compjax.meta.learners.grammar.estimation import Forest, estimate, normalized
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.scores import Scores

_COMMON_SHARE = 0.05  # A rule is common if it has more than this many uses for each pair.
_SAMPLES = 8  # If the likeliest derivation has another target, this many more are tried.
_TRIES = 2  # If this many derivations of one shape stay as they are, so do all others.
_SUBCATEGORIES, _ROUNDS = 8, 15  # These size the weights that propose the derivations.
# The pass ends if it changes fewer than this share of the first so many pairs that it tries.
_SETTLED_SHARE, _PROBED_PAIRS = 0.01, 500
# With more than this many pairs, the rounds run on a sample of this size, and then once on all.
_MANY_PAIRS, _SAMPLED_PAIRS = 40_000, 8_000


def reparse(derivations: Mapping[Pair, Node], rounds: int) -> dict[Pair, Node]:
    """Returns derivations of the same pairs, after up to this many rounds of parsing them again."""
    current, rng = dict(derivations), np.random.default_rng(0)
    pairs = sample = list(current)
    if rounds > 1 and len(pairs) > _MANY_PAIRS:
        sample = [pairs[index] for index in rng.permutation(len(pairs))[:_SAMPLED_PAIRS]]
        current |= reparse({pair: current[pair] for pair in sample}, rounds)
        rounds = 1
    for _ in range(rounds if pairs else 0):
        roots = [current[pair] for pair in sample]
        parser = fitted_parser(roots, max(2, _COMMON_SHARE * len(sample)), rng)
        changed, finder = 0, _Finder(parser, rng)
        for count, index in enumerate(rng.permutation(len(pairs)).tolist(), start=1):
            host_progress.report(f"inducing a grammar, parsing line {count:,} of {len(pairs):,}")
            if root := finder(current[pairs[index]], pairs[index]):
                current[pairs[index]], changed = root, changed + 1
            if count == min(_PROBED_PAIRS, len(pairs)) and changed < _SETTLED_SHARE * count:
                return current
    return current


class _Finder:
    """Finds likelier derivations, and parses only a few of the pairs that differ in single words.

    The *shape* of a derivation is its rules, without those for words that have only one rule.
    """

    def __init__(self, parser: Parser, rng: np.random.Generator) -> None:
        self._parser, self._rng = parser, rng
        self._sure = {words for words, rules in parser.scores.leaves.items() if len(rules) == 1}
        self._unchanged = Counter[tuple]()
        self._changed: dict[tuple, Node] = {}

    def __call__(self, own: Node, pair: Pair) -> Node | None:
        nodes = list(own.walk())
        leaves = [x.rule for x in nodes if not x.children]
        shape = tuple(
            None if x.rule.phrase.command in self._sure else (x.rule, x.skipped) for x in nodes
        )
        if like := self._changed.get(shape):
            each = iter(leaves)
            root = Node.from_walk(
                (x.rule if x.children else next(each), x.skipped) for x in like.walk()
            )
            if root.pair(MAX_LENGTH + 1) == pair:
                return root
        elif self._unchanged[shape] >= _TRIES:
            return None
        found = _likelier(self._parser, own, self._rng)
        if not found:
            self._unchanged[shape] += 1
        elif [x.rule for x in found.walk() if not x.children] == leaves:
            self._changed[shape] = found
        return found


def _likelier(parser: Parser, own: Node, rng: np.random.Generator) -> Node | None:
    """Returns another derivation of the same pair that skips no other words, if it finds one."""
    command, target = pair = own.pair()
    if not (chart := parser.chart(command, set(target))):
        return None
    for root in map(chart.derivation, [None, *itertools.repeat(rng, _SAMPLES)]):
        if root.pair(MAX_LENGTH + 1) == pair and set(root.skipped_words) <= set(own.skipped_words):
            root = root.without_categories()
            return root if [x.rule for x in root.walk()] != [x.rule for x in own.walk()] else None
    return None


def fitted_parser(roots: Sequence[Node], rare: float, rng: np.random.Generator) -> Parser:
    """Returns a parser that lacks the rules with slots that have `rare` uses or fewer."""
    grammar = Grammar.of(with_categories(roots), is_loose=False)
    shapes = (len(grammar.rules),), (grammar.slot_count, _SUBCATEGORIES)
    shares, transitions = (normalized(1 + rng.random((*x, _SUBCATEGORIES))) for x in shapes)
    weights = estimate(Forest(grammar), shares, transitions, _ROUNDS, stretch=1)
    return Parser(grammar, Scores(grammar, *weights, copies=False), grammar.common_rules(rare))
