"""Makes more training pairs for the network of an approximate grammar, by swapping subtrees."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.learners.grammar.rules import Node

_TRIES = 30  # This many attempts are made for each pair that is asked for.
_MAX_GROWTH = 1.5  # A new command or target is at most this many times the longest in training.


def recombine(roots: Sequence[Node], pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Returns up to `count` new pairs, made by swapping subtrees between the derivations.

    A random subtree is replaced with another of the same category. The result is kept only if its
    command is new, and all its command bigrams and target trigrams appear in `pairs`.
    """
    ngrams = {ngram for pair in pairs for ngram in _ngrams(pair)}
    known, longest_command = {x for x, _ in pairs}, _MAX_GROWTH * max(len(x) for x, _ in pairs)
    longest_target = max(len(y) for _, y in pairs) * _MAX_GROWTH
    by_category = defaultdict(list)
    for root in roots:
        for node in root.walk():
            by_category[node.rule.category].append(node)

    def swapped(node: Node, old: Node, new: Node) -> Node:
        if node is old:
            return new
        return Node(node.rule, [swapped(x, old, new) for x in node.children], node.skipped)

    # Python promises the same numbers in every version for `random()`, but not for `choice()`.
    draw = random.Random(0).random

    def choice(nodes: Sequence[Node]) -> Node:
        return nodes[int(draw() * len(nodes))]

    sources, new_pairs = list(roots), list[Pair]()
    for _ in range(_TRIES * count if roots else 0):
        source = choice(sources)
        old = choice(list(source.walk())[1:])
        tree = swapped(source, old, choice(by_category[old.rule.category]))
        command, target = pair = tree.pair()
        fits = len(command) <= longest_command and len(target) <= longest_target
        if fits and command not in known and ngrams.issuperset(_ngrams(pair)):
            known.add(command)
            sources.append(tree)
            new_pairs.append(pair)
            if len(new_pairs) == count:
                break
    return new_pairs


def _ngrams(pair: Pair) -> Iterator[Words]:
    """Yields the bigrams of the command and the trigrams of the target, padded at both ends."""
    for size, side in zip((2, 3), pair, strict=True):
        padded = ("",) * (size - 1) + side + ("",)
        yield from (padded[start : start + size] for start in range(len(side) + 1))
