"""Induces a grammar, by a greedy search for a short description of the training pairs.

The description has the rules, and then each pair's derivation with any corrections to its target:

```
SYMBOL_PRICE * (the symbols in all rules)
+ the sum over pairs of -log p(derivation) + EDIT_PRICE * (the tokens to correct)
```

The search starts with one flat rule for each shape of pair. Four passes then shorten the
description: `phrases` (`splitting.py`), `skipping`, `reparsing` and `exceptions`. Last,
`categories.py` groups the phrases that can replace each other.
"""

import contextlib
import functools
import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from compjax import host_progress
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.pairs import Pair, Text, check_size, from_memory
from compjax.meta.alignment import Aligner, Link
from compjax.meta.learners.grammar.categories import with_categories
from compjax.meta.learners.grammar.cuts import find_brackets
from compjax.meta.learners.grammar.exceptions import rederive
from compjax.meta.learners.grammar.fillers import find_fillers, with_fillers, without_fillers
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.reparsing import reparse
from compjax.meta.learners.grammar.rules import PHRASE, SENTENCE, Node, Phrase, Rule, whole_command
from compjax.meta.learners.grammar.skipping import skip_words
from compjax.meta.learners.grammar.splitting import split_rules

# A grammar is approximate if at least this share of the pairs, and this many, are irregular.
_IRREGULAR_SHARE, _IRREGULAR_PAIRS = 0.1, 20
_REPARSING_ROUNDS = 3  # These come before any pair is taken for a mistake, and one more after.


@contextlib.contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Pauses Python's search for cycles, which takes a third of the time among so many nodes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def induce_grammar(
    pairs: Iterable[tuple[Text, Text]],
    *,
    phrases: bool = True,
    skipping: bool = True,
    reparsing: bool = True,
    exceptions: bool = True,
) -> Grammar:
    """Induces a synchronous grammar that describes the pairs briefly. The result is deterministic.

    Args:
        pairs: The commands with their targets, each as a string or a sequence of words. If a
            command has several targets, only the commonest are used.
        phrases: Whether whole phrases may fill the slots of a rule. If not, only single words do.
        skipping: Whether filler words are skipped, and rules that differ only in their words merge.
        reparsing: Whether the pairs are parsed again, and get their likeliest derivations.
        exceptions: Whether a pair that contradicts the common rules may count as a mistake.

    Examples:
        >>> from compjax import meta
        >>> words = {"dax": "RED", "wif": "BLUE"}
        >>> twice = [(f"{word} twice", f"{token} {token}") for word, token in words.items()]
        >>> print(meta.induce_grammar([*words.items(), *twice]))
              4  S -> [C1:1] => [1]
              2  C1 -> [C1:1] twice => [1] [1]
              2  C1 -> dax => RED
              2  C1 -> wif => BLUE
    """
    given = from_memory(pairs, "pairs").pairs
    check_size(given, "pairs")
    lines = sorted(set(with_commonest_targets(given)))
    host_progress.report("inducing a grammar, aligning words with tokens")
    aligner, known = Aligner.fit(lines), dict[Rule, Rule]()

    @functools.cache
    def aligned(pair: Pair) -> tuple[Sequence[Link], Node]:
        links = aligner.links(pair)
        return links, _flat_derivation(pair, links, known)

    fillers = find_fillers([aligned(pair)[1] for pair in lines]) if skipping else frozenset()
    plain = {(x, y): (without_fillers(x, fillers), y) for x, y in lines}
    trusted, doubtful, produced = dict[Pair, Node](), dict[Pair, Node](), set[str]()
    for pair in dict.fromkeys(plain.values()):
        links, root = aligned(pair)
        (doubtful if exceptions and _is_guessed(links) else trusted)[pair] = root
        produced.update(link.tokens[0] for link in links if not link.tokens[1:])
    aligned.cache_clear()
    brackets = [x for x in find_brackets([y for _, y in lines]) if produced.isdisjoint(x[:2])]

    def shorten(roots: Sequence[Node]) -> None:
        if phrases:
            split_rules(roots, brackets)
        if skipping:
            skip_words(roots)
        for root in roots if phrases else ():
            _lift(root)

    shorten(list(trusted.values()))
    trusted = reparse(trusted, _REPARSING_ROUNDS * reparsing)
    better = rederive(trusted, doubtful) if exceptions else {}
    shorten([root for pair, root in doubtful.items() if pair not in better])
    derivations = reparse(trusted | doubtful | better, int(reparsing))
    if exceptions:  # The first round has changed which rules are rare.
        derivations |= rederive(derivations, {})
    mistakes = [(*x, y) for x in lines if (y := derivations[plain[x]].pair()[1]) != x[1]]
    irregular = _irregular(list(derivations.values()))
    if is_loose := irregular >= max(_IRREGULAR_PAIRS, _IRREGULAR_SHARE * len(derivations)):
        # Where many pairs are irregular, a rare rule is no sign of a mistake.
        overruled, mistakes = dict.fromkeys(plain[x, y] for x, y, _ in mistakes), []
        shorten([doubtful[pair] for pair in overruled if pair in doubtful and pair in better])
        derivations |= {pair: trusted.get(pair) or doubtful[pair] for pair in overruled}
    roots = [with_fillers(derivations[plain[pair]], pair[0], fillers) for pair in lines]
    return Grammar.of(with_categories(roots), is_loose, mistakes)


def _irregular(roots: Sequence[Node]) -> int:
    """Counts the pairs that use a rule with slots in a wording that no other pair has.

    By the Good-Turing estimate, about the same share of new commands will need a new wording.
    """
    wordings = [[(x.rule, x.skipped) for x in root.walk() if x.children] for root in roots]
    counts = Counter(wording for each in wordings for wording in each)
    return sum(any(counts[wording] == 1 for wording in each) for each in wordings)


def _is_guessed(links: Sequence[Link]) -> bool:
    """Returns whether several words share out repeats of one token, as in `walk and walk twice`."""
    return any(x.places[1:] and sum(x.tokens == y.tokens for y in links) > 1 for x in links)


def _flat_derivation(pair: Pair, links: Sequence[Link], known: dict[Rule, Rule]) -> Node:
    """Returns a derivation whose root has a slot for each link. Equal rules share one object."""
    command, target = list[str | int | None](pair[0]), list[str | int | None](pair[1])
    children = []
    for slot, (start, stop, tokens, places) in enumerate(links):
        rule = Rule(PHRASE, Phrase(pair[0][start:stop], tokens))
        children.append(Node(known.setdefault(rule, rule), []))
        command[start:stop] = [PHRASE] + [None] * (stop - start - 1)
        for place in places:
            target[place : place + len(tokens)] = [slot] + [None] * (len(tokens) - 1)
    sides = (tuple(x for x in side if x is not None) for side in (command, target))
    rule = Rule(SENTENCE, Phrase(*sides))
    return Node(known.setdefault(rule, rule), children)


def _lift(root: Node) -> None:
    """Makes a rule that has only been a whole command into a phrase, which can fill other slots."""
    command, target = root.rule.phrase
    if command == (PHRASE,) or (len(root.children) == 1 and target.count(0) == 1):
        return
    before, *inner, after = root.skipped or [()] * (len(command) + 1)
    skipped = ((), *inner, ()) if any(inner) else ()
    root.children = [Node(Rule(PHRASE, root.rule.phrase), root.children, skipped)]
    root.rule, root.skipped = whole_command(PHRASE), (before, after) if before or after else ()
