"""Induces an approximate grammar, for natural language that varies too much for exact rules.

The grammar keeps only the words that are aligned to target tokens, and *skips* all others. In
`what is the capital of texas`, it might keep `capital` and `texas`. Each kept word has a rule of
its own. The other rules contain no words: they only say how the targets of neighbouring phrases
combine, as in `[1] [2] => [1] ( [2] )`, and they are as small as the alignment allows.

Such a grammar derives many targets for one command, so a network chooses among them. `recombine`
uses the grammar to make more training pairs for that network.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.alignment import AlignmentLexicon
from compjax.meta.learners.grammar.cuts import Brackets, Cut, bracket_depths, cuts
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule, Symbols

MAX_WORDS = 25  # A longer command is neither used for induction nor parsed.
_MAX_PAIRS = 20_000  # A larger training set is subsampled.
# All phrases below the root have this category. A word whose token takes arguments has a higher
# one, which is `_TERM + _argument_size(...)`.
_TERM = SENTENCE + 1
_TRIES = 30  # `recombine` makes this many attempts for each pair that is asked for.
_MAX_GROWTH = 1.5  # A new command or target is at most this many times the longest in training.


def induce_approximate(
    pairs: Sequence[Pair], lexicon: AlignmentLexicon, brackets: Brackets, with_phrases: bool = True
) -> list[Node]:
    """Returns a derivation of each pair that has an aligned word and is not too long.

    Each derivation is built from the bottom up, by cutting out the smallest part again and again.
    """
    roots = []
    short = [pair for pair in pairs if len(pair[0]) <= MAX_WORDS]
    for pair in short[:: 1 + len(short) // _MAX_PAIRS]:
        links = alignment.disambiguate(pair, alignment.link(pair, lexicon))
        (command, target), fillers = alignment.template(pair, links)
        children = [Node(Rule(_TERM, filler), []) for filler in fillers]
        # A part cannot be a whole command. With an empty word at the end, it can be all the rest.
        phrase = Phrase((*command, ""), target)
        while with_phrases and (cut := _smallest_cut(phrase, brackets)):
            inner = slice(cut.slot, cut.slot + len(cut.part.slots))
            children[inner] = [_wordless_node(_TERM, cut.part, children[inner], brackets)]
            phrase = cut.frame
        if children:
            roots.append(_wordless_node(SENTENCE, phrase, children, brackets))
    return roots


def _smallest_cut(phrase: Phrase, brackets: Brackets) -> Cut | None:
    """Returns the cut whose part is a term with the fewest slots, and then the shortest target."""
    for slots in range(2, len(phrase.slots) + 1):
        found = [
            cut
            for cut in cuts(phrase, brackets, part_slots=slots)
            if _is_term(cut.part.target, brackets)
        ]
        if found:
            return min(found, key=lambda cut: len(cut.part.target))
    return None


def _is_term(target: Symbols, brackets: Brackets) -> bool:
    """Returns whether the target is one expression, such as `f ( x )` or `( f x )`.

    In a language without brackets, every target counts as a term.
    """
    if not brackets:
        return True
    opening, closing, is_headed = brackets[0]
    depths = bracket_depths(target, opening, closing)
    return target[int(is_headed)] == opening and all(depths[1 + is_headed : -1])


def _argument_size(target: Symbols, slot: int, brackets: Brackets) -> int:
    """Counts the symbols directly inside the brackets that follow a slot, which shows its arity.

    The count is 1 for `[1] ( a ( b ) )`, 3 for `[1] ( a , b )`, and 0 if no bracket follows.
    """
    rest = target[target.index(slot) + 1 :]
    if not brackets or rest[:1] != brackets[0][:1]:
        return 0
    depths = bracket_depths(rest, *brackets[0][:2])
    return sum(depths[i] == depths[i + 1] == 1 for i in range(depths.index(0, 1)))


def _wordless_node(category: int, phrase: Phrase, children: list[Node], brackets: Brackets) -> Node:
    """Returns a node whose rule is the phrase without its words, which are recorded as skipped.

    Each child that is a single word also gets the category for its arity.
    """
    for slot, child in enumerate(children):
        if not child.children:
            word_category = _TERM + _argument_size(phrase.target, slot, brackets)
            child.rule = child.rule._replace(category=word_category)
    skipped: list[Words] = [()]
    for symbol in phrase.command:
        if isinstance(symbol, int):
            skipped.append(())
        elif symbol:
            skipped[-1] += (symbol,)
    slots = tuple(child.rule.category for child in children)
    return Node(Rule(category, Phrase(slots, phrase.target)), children, tuple(skipped))


def _ngrams(pair: Pair) -> Iterator[Words]:
    """Yields the bigrams of the command and the trigrams of the target, padded at both ends."""
    for size, side in zip((2, 3), pair, strict=True):
        padded = ("",) * (size - 1) + side + ("",)
        yield from (padded[start : start + size] for start in range(len(side) + 1))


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
