"""A loose grammar, for language with too many wordings for exact rules.

Its rules are the smallest that the links allow, and hold no words. A word that brings no token is
skipped.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.cuts import Brackets, Cut, bracket_depths, cuts
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule, Symbols

LONGEST = 25  # words of a command that it derives, or parses
_MOST_PAIRS = 20_000  # past which only every few are derived
_TERM = SENTENCE + 1  # the category of all phrases; a word's adds the size of its token's brackets
_TRIES = 30  # for each recombined pair
_GROWTH = 1.5  # of a recombined command over the longest in training


def induce_loose(
    pairs: Sequence[Pair], lexicon: alignment.Lexicon, brackets: Brackets, with_phrases: bool = True
) -> list[Node]:
    """A derivation of each pair that has a link, and is not too long."""
    roots = []
    short = [pair for pair in pairs if len(pair[0]) <= LONGEST]
    for pair in short[:: 1 + len(short) // _MOST_PAIRS]:
        links = alignment.settled(pair, alignment.link(pair, lexicon))
        (command, target), entries = alignment.template(pair, links)
        children = [Node(Rule(_TERM, entry), []) for entry in entries]
        phrase = Phrase((*command, ""), target)  # with an end, so that all of it may be a part
        while with_phrases and (cut := _smallest_cut(phrase, brackets)):
            inner = slice(cut.slot, cut.slot + len(cut.part.slots))
            children[inner] = [_node(_TERM, cut.part, children[inner], brackets)]
            phrase = cut.frame
        if children:
            roots.append(_node(SENTENCE, phrase, children, brackets))
    return roots


def _smallest_cut(phrase: Phrase, brackets: Brackets) -> Cut | None:
    for slots in range(2, len(phrase.slots) + 1):
        found = [
            cut
            for cut in cuts(phrase, brackets, between_slots=slots)
            if _is_term(cut.part.target, brackets)
        ]
        if found:
            return min(found, key=lambda cut: len(cut.part.target))
    return None


def _is_term(target: Symbols, brackets: Brackets) -> bool:
    """Where targets have brackets, a term is one pair of them, and whatever usually heads one."""
    if not brackets:
        return True
    opening, closing, is_headed = brackets[0]
    depths = bracket_depths(target, opening, closing)
    return target[int(is_headed)] == opening and all(depths[1 + is_headed : -1])


def _bracket_size(target: Symbols, slot: int, brackets: Brackets) -> int:
    """How many symbols stand at the top of the brackets that follow the slot, if any do."""
    rest = target[target.index(slot) + 1 :]
    if not brackets or rest[:1] != brackets[0][:1]:
        return 0
    depths = bracket_depths(rest, *brackets[0][:2])
    return sum(depths[place] == depths[place + 1] == 1 for place in range(depths.index(0, 1)))


def _node(category: int, phrase: Phrase, children: list[Node], brackets: Brackets) -> Node:
    for slot, child in enumerate(children):
        if not child.children:
            own = _TERM + _bracket_size(phrase.target, slot, brackets)
            child.rule = child.rule._replace(category=own)
    skipped: list[Words] = [()]
    for symbol in phrase.command:
        if isinstance(symbol, int):
            skipped.append(())
        elif symbol:
            skipped[-1] += (symbol,)
    slots = tuple(child.rule.category for child in children)
    return Node(Rule(category, Phrase(slots, phrase.target)), children, tuple(skipped))


def _seams(pair: Pair) -> Iterator[Words]:
    """Each two words in a row and each three tokens, with the ends."""
    for size, side in zip((2, 3), pair, strict=True):
        padded = ("",) * (size - 1) + side + ("",)
        yield from (padded[start : start + size] for start in range(len(side) + 1))


def recombine(roots: Sequence[Node], pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Up to `count` new pairs, with phrases in the places of others, and only seams of `pairs`."""
    seams = {seam for pair in pairs for seam in _seams(pair)}
    known, longest = {x for x, _ in pairs}, _GROWTH * max(len(x) for x, _ in pairs)
    longest_target = max(len(y) for _, y in pairs) * _GROWTH
    by_category = defaultdict(list)
    for root in roots:
        for node in root.walk():
            by_category[node.rule.category].append(node)

    def swapped(node: Node, old: Node, new: Node) -> Node:
        if node is old:
            return new
        return Node(node.rule, [swapped(x, old, new) for x in node.children], node.skipped)

    # Only `random` is promised to give the same numbers in every version of Python.
    draw = random.Random(0).random

    def choice(nodes: Sequence[Node]) -> Node:
        return nodes[int(draw() * len(nodes))]

    hosts, found = list(roots), list[Pair]()
    for _ in range(_TRIES * count if roots else 0):
        host = choice(hosts)
        old = choice(list(host.walk())[1:])
        tree = swapped(host, old, choice(by_category[old.rule.category]))
        command, target = pair = tree.pair()
        fits = len(command) <= longest and len(target) <= longest_target
        if fits and command not in known and seams.issuperset(_seams(pair)):
            known.add(command)
            hosts.append(tree)
            found.append(pair)
            if len(found) == count:
                break
    return found
