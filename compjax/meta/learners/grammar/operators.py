"""Gives each infix operator a rule of its own, so that which nests in which is on record."""

from collections import defaultdict
from collections.abc import Sequence

from compjax.meta.learners.grammar.rules import Node, Phrase, Rule

_MOST_OPERATORS = 16


def separate_operators(roots: Sequence[Node]) -> None:
    """Where a rule is `X -> X O X`, and all of the few words of `O` have stood in it."""
    nodes = [node for root in roots for node in root.walk()]
    members, uses = defaultdict(set), defaultdict(list)
    for node in nodes:
        category, (command, _) = node.rule
        members[category].add(node.rule)
        if len(node.children) == len(command) == 3 and command[0] == command[2] == category:
            uses[node.rule].append(node)
    for (category, phrase), each in uses.items():
        operators = {node.children[1].rule for node in each}
        is_closed = operators == members[phrase.slots[1]] and len(operators) <= _MOST_OPERATORS
        if is_closed and all(rule.phrase.is_word for rule in operators):
            for node in each:
                word = node.children.pop(1).rule.phrase
                target = phrase.filled([(0,), word.target, (1,)])
                node.rule = Rule(category, Phrase((category, *word.command, category), target))
