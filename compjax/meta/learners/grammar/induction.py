"""Finds which words and phrases can replace each other, and so an exact grammar."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from compjax.datasets.text.pairs import Pair
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.alignment import Lexicon, Link
from compjax.meta.learners.grammar.cuts import Brackets, Cut, cuts
from compjax.meta.learners.grammar.inventory import RARE, Inventory, expand, frames_of
from compjax.meta.learners.grammar.nestings import drop_needless_nestings
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule

_FREQUENT = 10  # uses, past which a word that nothing replaces may be a function word
_STAGES = (6, 9, 13, 19, 28)  # short rules are cut first, and then derive most of the longer ones
_ROUND_STEPS = 20  # what a round of cuts costs for each rule, beside the cuts
_IRREGULAR, _ENOUGH = 0.3, 200  # see `_is_irregular`

_Offers = dict[Phrase, dict[Rule, Cut]]  # for a new part, the rules that it would cut


def induce_exact(
    pairs: Sequence[Pair], lexicon: Lexicon, brackets: Brackets, with_phrases: bool = True
) -> list[Node]:
    """A derivation of each pair, from as few rules as it finds."""
    inventory, contested = _of_uncontested(pairs, lexicon)
    if dropped := _function_words(inventory) | _hangers_on(inventory, contested):
        lexicon = {word: entries for word, entries in lexicon.items() if word not in dropped}
        inventory, contested = _of_uncontested(pairs, lexicon)
    if _is_irregular(inventory):
        inventory.budget.steps = -1
    cutter = _Cutter(inventory, brackets)
    if with_phrases:
        cutter.generalize(_STAGES)
    derive, roots = functools.cache(inventory.deriver().derive), []
    for pair, links in contested.items():
        roots.append(inventory.sentence(pair, alignment.uncontested(links)))
        if derivation := derive(roots[-1].rule):
            expand(roots[-1], derivation)
        elif roots[-1].rule not in inventory.uses:
            roots[-1] = inventory.sentence(pair, alignment.settled(pair, links))
    inventory.add(roots)
    if with_phrases:
        cutter.generalize(_STAGES[-1:])
    drop_needless_nestings(inventory)
    _relink_lone_words(inventory)
    return inventory.roots


def _of_uncontested(
    pairs: Sequence[Pair], lexicon: Lexicon
) -> tuple[Inventory, dict[Pair, list[Link]]]:
    """And the other pairs, which wait until a grammar can tell which word brings which token."""
    inventory, roots, contested = Inventory(), [], {}
    for pair in pairs:
        links = alignment.link(pair, lexicon)
        if links == alignment.uncontested(links):
            roots.append(inventory.sentence(pair, links))
        else:
            contested[pair] = links
    inventory.add(roots)
    return inventory, contested


def _is_irregular(inventory: Inventory) -> bool:
    """Whether many of the shortest third of the commands each have a template of their own."""
    rules = sorted((root.rule for root in inventory.roots), key=lambda x: len(x.phrase.command))
    short = [rule for rule in rules if len(rule.phrase.command) > 1][: len(rules) // 3]
    alone = sum(len(inventory.uses[rule]) == 1 for rule in short)
    return alone > max(_ENOUGH, _IRREGULAR * len(short))


def _function_words(inventory: Inventory) -> set[str | int]:
    """Frequent words that nothing can replace, and whose tokens often come without them."""
    entries = {rule: len(nodes) for rule, nodes in inventory.uses.items() if rule.phrase.is_word}
    meanings = defaultdict(set)
    linked: Counter[str | int] = Counter()
    unlinked: Counter[str | int] = Counter()
    for rule, nodes in inventory.uses.items():
        for token in rule.phrase.target:
            (linked if rule in entries else unlinked)[token] += len(nodes)
        if rule in entries:
            meanings[rule.category].add(rule.phrase.target)
    frequent = {rule.phrase.command[0] for rule, count in entries.items() if count > _FREQUENT}
    return frequent - {
        word
        for category, ((word,), (token, *_)) in entries
        if len(meanings[category]) > 1 or 4 * unlinked[token] < linked[token]
    }


def _hangers_on(inventory: Inventory, contested: Mapping[Pair, Sequence[Link]]) -> set[str]:
    """Frequent words that only ever claim a token beside a word that also brings it alone."""
    alone = {rule.phrase.command[0] for rule in inventory.uses if rule.phrase.is_word}
    counts: Counter[str] = Counter()
    for (command, _), links in contested.items():
        for claimants in ({command[place] for place in link.words} for link in links):
            counts.update(claimants - alone if claimants & alone else ())
    return {word for word, count in counts.items() if count > _FREQUENT}


def _relink_lone_words(inventory: Inventory) -> None:
    """A word that only stands alone seems to bring its whole target.

    Where other lone words share a frame that fits that target, it brings only what fills the slot.
    """
    uses = inventory.category_uses()
    frames = [
        phrase
        for (_, phrase), nodes in inventory.uses.items()
        if phrase.is_slot and len(nodes) > RARE
    ]
    for root in inventory.roots:
        if root.rule.phrase.command[1:] or any(uses[x.rule.category] > RARE for x in root.children):
            continue
        command, target = root.pair()
        for frame in sorted(frames, key=lambda frame: -frame.size):
            start, copies = frame.target.index(0), frame.target.count(0)
            tokens = target[start : start + (len(target) - len(frame.target)) // copies + 1]
            if len(command) == 1 and tokens and frame.filled([tokens]) == target:
                starts = [i for i, x in enumerate(frame.filled([(0, *tokens[1:])])) if x == 0]
                relinked = inventory.sentence((command, target), [Link([0], tokens, starts)])
                root.rule, root.children = relinked.rule, relinked.children
                break
    inventory.add([])


class _Cutter:
    """Cuts rules into frames and parts, wherever that leaves fewer rules."""

    def __init__(self, inventory: Inventory, brackets: Brackets) -> None:
        self._inventory, self._longest = inventory, 0
        self._all_cuts = functools.lru_cache(4_000)(lambda phrase: list(cuts(phrase, brackets)))

    def generalize(self, stages: Sequence[int]) -> None:
        for self._longest in stages:
            moves = [self._cut_known_parts, self._cut_new_parts]
            if self._longest == stages[-1]:
                moves += [self._cut_modifiers, self._cut_recursions]
            self._inventory.drop_derivable(self._longest)
            while any(move() for move in moves):
                self._inventory.merge_categories()
                self._inventory.budget.spend(_ROUND_STEPS * len(self._inventory.uses))
            if self._inventory.budget.steps < 0:
                return
        self._inventory.drop_derivable()

    def _cuts(self, phrase: Phrase) -> Sequence[Cut]:
        if len(phrase.command) > self._longest or self._inventory.budget.steps < 0:
            return ()
        found = self._all_cuts(phrase)
        self._inventory.budget.spend(len(found))
        return found

    def _known_frames(self) -> dict[Phrase, int]:
        """Each with the category that stands in it most."""
        rules = sorted(self._inventory.uses, key=lambda rule: len(self._inventory.uses[rule]))
        return dict(frame for rule in rules for frame in frames_of(rule.phrase))

    def _cut_known_parts(self) -> bool:
        """The innermost goes first: one with no words, and then the smallest."""
        changed, frames = False, self._known_frames()
        for rule in list(self._inventory.uses):
            if known := [x for x in self._cuts(rule.phrase) if self._inventory.has(x.part)]:
                cut = min(known, key=lambda x: (x.part.has_words, x.part.size))
                self._inventory.cut(rule, cut, frames.get(cut.frame, SENTENCE))
                changed = True
        return changed

    def _parts_in_known_frames(self) -> _Offers:
        frames = self._known_frames()
        offers: _Offers = defaultdict(dict)
        for rule in self._inventory.uses:
            for cut in self._cuts(rule.phrase):
                if cut.frame in frames:
                    offers[cut.part][rule] = cut
        return offers

    def _cut_new_parts(self) -> bool:
        """A part that stands in several known frames replaces their rules. So does a new word."""
        offers = self._parts_in_known_frames()
        return self._take({x: each for x, each in offers.items() if len(each) > 1 or not x.slots})

    def _cut_modifiers(self) -> bool:
        """One frame is enough for a part that holds what it replaces, and another slot."""
        frames, uses = self._known_frames(), self._inventory.uses
        return self._take(
            {
                part: each
                for part, each in self._parts_in_known_frames().items()
                for rule, cut in each.items()
                if len(part.slots) > 1
                and frames[cut.frame] in part.slots
                and len(uses[rule]) > RARE
            }
        )

    def _cut_recursions(self) -> bool:
        """A new frame stands around a part, and around a larger part that holds that one."""
        frames = self._known_frames()
        around: dict[Phrase, dict[Phrase, tuple[Rule, Cut]]] = defaultdict(dict)
        explained = set()
        for rule in self._inventory.uses:
            for cut in self._cuts(rule.phrase):
                around[cut.frame][cut.part] = rule, cut
                if cut.frame in frames:
                    explained.add(rule)
        offers: _Offers = defaultdict(dict)
        for parts in around.values():
            for larger, (rule, _) in parts.items() if len(parts) > 1 else ():
                for _, inner, _ in self._cuts(larger) if rule not in explained else ():
                    if inner in parts and 0 < len(inner.slots) < len(larger.slots):
                        offers[inner].update([parts[inner], parts[larger]])
        shared = {part: sum(cut.frame.size for cut in x.values()) for part, x in offers.items()}
        return self._take({x: offers[x] for x in sorted(shared, key=shared.__getitem__)[-1:]})

    def _take(self, offers: Mapping[Phrase, Mapping[Rule, Cut]]) -> bool:
        """Those that save over half the symbols that the best does, unless one is in the way."""
        gains = {x: sum(rule.phrase.size for rule in each) - x.size for x, each in offers.items()}
        least = max([0, *gains.values()]) / 2
        touched: set[Rule] = set()
        for part in sorted((x for x in gains if gains[x] > least), key=lambda x: -gains[x]):
            if touched.isdisjoint(offers[part]):
                for rule, cut in offers[part].items():
                    self._inventory.cut(rule, cut)
            touched.update(offers[part])
        return bool(touched)
