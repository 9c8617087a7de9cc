"""The pass `exceptions` of induction, which removes the rules that only explain mistakes.

A training line with a wrong token needs a rare rule of its own. This pass parses each line that has
a rare rule again, with only the common rules. The new derivation may give another target than the
line has, at a price for each token that differs. It replaces the old one if that makes the
description shorter. If it gives exactly the line's target, the rare rule was simply not needed.
"""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from rapidfuzz.distance import Levenshtein

from compjax import host_progress
from compjax.datasets.text.pairs import MAX_LENGTH, Pair
from compjax.meta.learners.grammar.reparsing import fitted_parser
from compjax.meta.learners.grammar.rules import Node, Rule
from compjax.meta.learners.grammar.skipping import SYMBOL_PRICE

EDIT_PRICE = 6.0
"""The nats that it costs to correct one token of a derived target."""
RARE_SHARE = 0.005
"""A rule is rare if it has at most this many uses for each line."""
_SAMPLES = 12  # This many derivations of a line are tried.


def rederive(trusted: Mapping[Pair, Node], doubtful: Mapping[Pair, Node]) -> dict[Pair, Node]:
    """Returns a cheaper derivation for each pair that has one.

    Args:
        trusted: The derivations from which the common rules are taken.
        doubtful: Further pairs, each with the flat derivation that a new one has to beat.
    """
    uses = Counter(node.rule for root in trusted.values() for node in root.walk())
    skipped = Counter(word for root in trusted.values() for word in root.skipped_words)
    rare = max(2, RARE_SHARE * len(trusted))
    suspects = {
        pair: root
        for pair, root in trusted.items()
        if any(uses[x.rule] <= (rare if x.children else 2) for x in root.walk())
    } | dict(doubtful)
    if not (suspects and trusted):
        return {}
    total = uses.total() + skipped.total()

    def price(rule: Rule) -> float:
        count = max(1, uses[rule])
        return math.log(total / count) + SYMBOL_PRICE * rule.phrase.size / count

    def cost(root: Node, pair: Pair) -> float:
        """Returns the pair's share of the description length, if it had this derivation."""
        # A line is no mistake just because it has a word that no other rule can read.
        skips = (
            math.log(total / skipped[x]) if skipped[x] else math.inf for x in root.skipped_words
        )
        edits = Levenshtein.distance(root.pair(MAX_LENGTH + 1)[1], pair[1])
        return sum(price(x.rule) for x in root.walk()) + sum(skips) + EDIT_PRICE * edits

    rng, better = np.random.default_rng(0), {}
    parser = fitted_parser(list(trusted.values()), rare, rng)
    for number, (pair, own) in enumerate(suspects.items()):
        host_progress.report(
            f"inducing a grammar, checking line {number + 1:,} of {len(suspects):,}"
        )
        options = [own]
        if chart := parser.chart(pair[0], set(pair[1])):
            # Only the likeliest derivation may overrule the line. Any other must agree with it.
            options.append(chart.derivation().without_categories())
            if options[-1].pair(MAX_LENGTH + 1) != pair:
                sampled = (chart.derivation(rng) for _ in range(_SAMPLES))
                options += [
                    x.without_categories() for x in sampled if x.pair(MAX_LENGTH + 1) == pair
                ]
        if (best := min(options, key=lambda root: cost(root, pair))) is not own:
            better[pair] = best
    return better
