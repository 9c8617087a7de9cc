"""Drops the nestings of one rule in another that only a tie put into the derivations.

Where `x after y left` gets the same target under both bracketings, either may have been cut. The
wrong one would teach the weights that `after` can stand within `left`.
"""

from collections import defaultdict

from compjax.meta.learners.grammar.deriving import Nesting, Piece
from compjax.meta.learners.grammar.inventory import Inventory, expand
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule


def _flattened(root: Node) -> Node:
    """One rule, with a slot for each phrase that has none."""
    leaves = [node for node in root.walk() if not node.children]
    numbers = {node: number for number, node in enumerate(leaves)}
    made: list[Phrase] = []
    for node in reversed(list(root.walk())):
        if not node.children:
            made.append(Phrase((node.rule.category,), (numbers[node],)))
            continue
        parts = [made.pop() for _ in node.children]
        fillers, command = iter(parts), list[str | int]()
        for symbol in node.rule.phrase.command:
            command += [symbol] if isinstance(symbol, str) else next(fillers).command
        made.append(Phrase(tuple(command), node.rule.phrase.filled([x.target for x in parts])))
    return Node(Rule(SENTENCE, made[0]), leaves)


def drop_needless_nestings(inventory: Inventory) -> None:
    """From the rarest on, one goes if the others derive all the pairs that have it."""
    having: dict[Nesting, dict[Node, None]] = defaultdict(dict)  # each a set in order

    def enter(root: Node) -> None:
        for node in root.walk():
            for slot, child in enumerate(node.children):
                if child.children and node.rule.phrase.command[1:]:
                    having[node.rule, slot, child.rule][root] = None

    for root in inventory.roots:
        enter(root)
    deriver, changed = inventory.deriver(), False
    for nesting in sorted(having, key=lambda each: len(having[each])):
        deriver.nestings.remove(nesting)
        found: dict[Rule, Piece | None] = {}
        flat: dict[Node, Node] = {}
        for root in having[nesting]:
            rule = flat.setdefault(root, _flattened(root)).rule
            if rule not in found:
                found[rule] = deriver.derive(rule, as_known=True)
            if found[rule] is None:
                deriver.nestings.add(nesting)
                break
        else:
            for root, node in flat.items():
                root.children, derivation = node.children, found[node.rule]
                assert derivation is not None
                expand(root, derivation)
                enter(root)
            changed = True
    if changed:
        inventory.add([])
