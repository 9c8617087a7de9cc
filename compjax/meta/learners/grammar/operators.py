"""Gives each infix operator a rule of its own, so that the grammar can learn their precedence.

Induction may put `plus` and `times` into one category `O`, with the single rule `X -> X O X`. The
parser knows which rules have been nested in which, and with one rule that says nothing. With
`X -> X plus X` and `X -> X times X`, it can tell that `times` binds more tightly.
"""

from collections import defaultdict
from collections.abc import Sequence

from compjax.meta.learners.grammar.rules import Node, Phrase, Rule

_MAX_OPERATORS = 16


def separate_operators(roots: Sequence[Node]) -> None:
    """Replaces each rule `X -> X O X` in the derivations with one rule for each word of `O`.

    The category `O` must consist of a few single words, all of which have been used in that rule.
    """
    nodes = [node for root in roots for node in root.walk()]
    members, infix_uses = defaultdict(set), defaultdict(list)
    for node in nodes:
        category, (command, _) = node.rule
        members[category].add(node.rule)
        if len(node.children) == len(command) == 3 and command[0] == command[2] == category:
            infix_uses[node.rule].append(node)
    for (category, phrase), uses in infix_uses.items():
        operators = {node.children[1].rule for node in uses}
        is_closed = operators == members[phrase.slots[1]] and len(operators) <= _MAX_OPERATORS
        if is_closed and all(rule.phrase.is_word for rule in operators):
            for node in uses:
                word = node.children.pop(1).rule.phrase
                target = phrase.filled([(0,), word.target, (1,)])
                node.rule = Rule(category, Phrase((category, *word.command, category), target))
