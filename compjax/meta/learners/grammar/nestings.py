"""Removes the nestings that the training derivations contain only through an arbitrary choice.

A *nesting* is the fact that one rule fills a certain slot of another. Some commands get the same
target however they are bracketed, such as `(walk after run) left` and `walk after (run left)`, so
induction may have chosen either derivation. The first would teach the weights that an `after`
phrase can be nested in a `left` phrase, although no training pair requires that.
"""

from collections import defaultdict

from compjax.meta.learners.grammar.derivability import Constituent, Nesting
from compjax.meta.learners.grammar.inventory import Inventory, expand
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule


def _flattened(root: Node) -> Node:
    """Collapses a derivation into a single rule, which has one slot for each leaf."""
    leaves = [node for node in root.walk() if not node.children]
    slot_of = {node: slot for slot, node in enumerate(leaves)}
    stack: list[Phrase] = []
    for node in reversed(list(root.walk())):
        if not node.children:
            stack.append(Phrase((node.rule.category,), (slot_of[node],)))
            continue
        parts = [stack.pop() for _ in node.children]
        fillers, command = iter(parts), list[str | int]()
        for symbol in node.rule.phrase.command:
            command += [symbol] if isinstance(symbol, str) else next(fillers).command
        stack.append(Phrase(tuple(command), node.rule.phrase.filled([x.target for x in parts])))
    return Node(Rule(SENTENCE, stack[0]), leaves)


def drop_needless_nestings(inventory: Inventory) -> None:
    """Removes each nesting, rarest first, if all pairs that use it can be derived without it."""
    roots_with: dict[Nesting, dict[Node, None]] = defaultdict(dict)  # A dict is an ordered set.

    def record(root: Node) -> None:
        for node in root.walk():
            for slot, child in enumerate(node.children):
                if child.children and node.rule.phrase.command[1:]:
                    roots_with[node.rule, slot, child.rule][root] = None

    for root in inventory.roots:
        record(root)
    deriver, changed = inventory.deriver(), False
    for nesting in sorted(roots_with, key=lambda each: len(roots_with[each])):
        deriver.nestings.remove(nesting)
        alternatives: dict[Rule, Constituent | None] = {}
        flat: dict[Node, Node] = {}
        for root in roots_with[nesting]:
            rule = flat.setdefault(root, _flattened(root)).rule
            if rule not in alternatives:
                alternatives[rule] = deriver.derive(rule, known_only=True)
            if alternatives[rule] is None:  # This pair needs the nesting, so it stays.
                deriver.nestings.add(nesting)
                break
        else:
            for root, node in flat.items():
                root.children, derivation = node.children, alternatives[node.rule]
                assert derivation is not None
                expand(root, derivation)
                record(root)
            changed = True
    if changed:
        inventory.add([])
