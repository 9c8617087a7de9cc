"""The first step of the pass `skipping`, which sets aside filler words such as "um" and "please".

A filler can stand anywhere, so every rule would come in many versions, with the filler in different
places. Induction therefore works on the commands without their fillers. At the end they are put
back, as skipped words.
"""

from collections import Counter
from collections.abc import Collection, Container

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import Node, Phrase

_MIN_RULES = 10  # A filler appears in at least this many flat rules.


def find_fillers(roots: Collection[Node]) -> frozenset[str]:
    """Returns the words that make no difference to the target, given the flat derivations.

    Deleting such a word turns most of the flat rules that have it into other flat rules. Each time
    that it is aligned with a token counts against it.
    """
    phrases, having, needless = {x.rule.phrase for x in roots}, Counter[str](), Counter[str]()
    for phrase in phrases:
        for word in phrase.words:
            having[word] += 1
            shorter = tuple(x for x in phrase.command if x != word)
            needless[word] += Phrase(shorter, phrase.target) in phrases
    aligned = Counter(x for root in roots for y in root.children for x in y.rule.phrase.command)
    return frozenset(
        word
        for word, count in having.items()
        if count >= _MIN_RULES and 2 * needless[word] > count + aligned[word]
    )


def without_fillers(command: Words, fillers: Container[str]) -> Words:
    """Returns a command without its fillers, unless it has no other words."""
    return tuple(word for word in command if word not in fillers) or command


def with_fillers(root: Node, command: Words, fillers: Container[str]) -> Node:
    """Returns a derivation of `command`, given one of that command without its fillers."""
    if without_fillers(command, fillers) == command:
        return root
    copy = Node.from_walk((node.rule, node.skipped) for node in root.walk())
    position, pending = 0, [(copy, iter(copy.children), list[Words]())]
    while pending:
        node, children, gaps = pending[-1]
        symbols, index, start = node.rule.phrase.command, len(gaps), position
        # Words at the edge of a phrase belong to a gap of the rule around it.
        if node is copy or 0 < index < len(symbols):
            skipped = len(node.skipped[index]) if node.skipped else 0
            while position < len(command) and (skipped or command[position] in fillers):
                skipped -= command[position] not in fillers
                position += 1
        gaps.append(command[start:position])
        if index == len(symbols):
            node.skipped = tuple(gaps) if any(gaps) else ()
            pending.pop()
        elif isinstance(symbols[index], str):
            position += 1
        else:
            pending.append((child := next(children), iter(child.children), []))
    return copy
