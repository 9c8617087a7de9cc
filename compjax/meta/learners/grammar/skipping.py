"""The pass `skipping` of induction, which merges rules that differ only in their words.

People word one request in many ways, so natural language gives many rare rules such as
`[1] that lie in [2]` and `[1] located in [2]`. If they have the same target, one rule without words
can replace them. Their words are then *skipped* in its gaps, and each gap learns which words it
tends to skip. The rules are merged if that lowers the description length.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import PHRASE, SENTENCE, Node, Phrase, Rule, whole_command

SYMBOL_PRICE = 4.0
"""The nats that one symbol of a rule adds to the description length."""
GAP_PSEUDOCOUNT = 3.0
"""The weight of a gap's prior, which is the distribution of all skipped words."""
_VACUOUS = Rule(PHRASE, whole_command(PHRASE).phrase)  # This rule would do nothing, so it goes.


def skip_words(roots: Sequence[Node]) -> None:
    """Rewrites derivations in place with merged rules, so that they derive the same pairs."""
    uses = Counter(node.rule for root in roots for node in root.walk() if node.children)
    groups, words = defaultdict(list), Counter[str]()
    for rule, count in uses.items():
        words.update(dict.fromkeys(rule.phrase.words, count))
        bare = Rule(rule.category, Phrase(rule.phrase.slots, rule.phrase.target))
        if bare.phrase.command[1:] or bare.category == SENTENCE or bare == _VACUOUS:
            groups[bare].append(rule)
    prior = {word: count / (2 * words.total()) for word, count in words.items()}
    merged = {}
    for bare, group in groups.items():
        group.sort(key=lambda rule: (rule != bare, uses[rule]))
        for rule in group[: _best_count(bare, group, uses, prior)]:
            merged[rule] = bare
    for root in roots:
        _rewrite(root, merged)


def _gaps(phrase: Phrase) -> list[Words]:
    """Returns the words before each slot of a phrase, and after the last."""
    gaps: list[Words] = [()]
    for symbol in phrase.command:
        gaps[-1:] = [gaps[-1], ()] if isinstance(symbol, int) else [(*gaps[-1], symbol)]
    return gaps


def _best_count(
    bare: Rule, group: Sequence[Rule], uses: Counter[Rule], prior: Mapping[str, float]
) -> int:
    """Returns how many of the first rules of a group to merge, for the least description length."""
    gaps = [Counter[str]() for _ in _gaps(bare.phrase)]
    total, change, options = 0, SYMBOL_PRICE * bare.phrase.size, [(0.0, 0)]
    for count, rule in enumerate(group, start=1):
        # The merged rule is likelier than each of its rules was, but must now code their words.
        change += _x_log_x(total) + _x_log_x(uses[rule]) - _x_log_x(total + uses[rule])
        change -= SYMBOL_PRICE * rule.phrase.size
        total += uses[rule]
        for gap, skipped in zip(gaps, _gaps(rule.phrase), strict=True):
            for word in skipped:
                gap[word] += uses[rule]
        if count > 1:
            options.append((change + sum(_gap_cost(x, total, prior) for x in gaps if x), count))
    return min(options)[1]


def _x_log_x(x: int) -> float:
    return x * math.log(x) if x else 0.0


def _gap_cost(skipped: Counter[str], ends: int, prior: Mapping[str, float]) -> float:
    """Returns the nats that code a gap's words and its ends, under a Dirichlet prior."""
    counts = itertools.chain([(ends, 0.5)], ((n, prior[word]) for word, n in skipped.items()))
    cost = math.lgamma(skipped.total() + ends + GAP_PSEUDOCOUNT) - math.lgamma(GAP_PSEUDOCOUNT)
    for count, share in counts:
        cost -= math.lgamma(count + GAP_PSEUDOCOUNT * share) - math.lgamma(GAP_PSEUDOCOUNT * share)
    return cost


def _rewrite(root: Node, merged: Mapping[Rule, Rule]) -> None:
    """Replaces the merged rules. Words skipped at the edge of a phrase move to its parent's gap."""
    edges: dict[Node, tuple[Words, Words]] = {}
    for node in reversed(list(root.walk())):
        gaps: list[Words] = [()] * (len(node.rule.phrase.command) + 1)
        if node.rule in merged:
            gaps, node.rule = _gaps(node.rule.phrase), merged[node.rule]
        slots = (n for n, x in enumerate(node.rule.phrase.command) if isinstance(x, int))
        for position, child in zip(slots, node.children, strict=True):
            before, after = edges.pop(child)
            gaps[position] += before
            gaps[position + 1] = after + gaps[position + 1]
        if node is not root:
            edges[node], gaps[0], gaps[-1] = (gaps[0], gaps[-1]), (), ()
        node.skipped = tuple(gaps) if any(gaps) else ()
        if node.rule == _VACUOUS:
            (child,) = node.children
            node.rule, node.children, node.skipped = child.rule, child.children, child.skipped
