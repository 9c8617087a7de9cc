"""Induces an exact grammar, whose rules account for every word and token of the training pairs.

The search is greedy, and looks for a small set of rules. `rules.py` defines the terms.

1. Each pair becomes a *template*, in which every word that is aligned to tokens is a slot. For
   example, `jump twice` becomes `[1] twice => [1] [1]`. Words that fill the same templates merge
   into one category.
2. Rules are cut into a *frame* and a *part* that fills it (`cuts.py`), wherever that lets several
   rules share a piece. After each round of cuts, categories merge again. A rule that the others can
   derive is removed.
3. The pairs whose alignment was ambiguous have waited until now. They are parsed with the rules so
   far, or else aligned by a guess, and step 2 is repeated.
4. Two clean-ups follow: needless nestings are removed (`nestings.py`), and the words that appear
   only as one-word examples are aligned again.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from compjax.datasets.text.pairs import Pair
from compjax.meta.learners.grammar import alignment
from compjax.meta.learners.grammar.alignment import AlignmentLexicon, Link
from compjax.meta.learners.grammar.cuts import Brackets, Cut, cuts
from compjax.meta.learners.grammar.inventory import RARE, Inventory, expand, frames_of
from compjax.meta.learners.grammar.nestings import drop_needless_nestings
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule

_FREQUENT = 10  # A wrongly aligned word is dropped from the lexicon only if it has more uses.
# Each stage cuts the rules whose command has at most this many words and slots. The pieces of the
# short rules then derive most of the longer rules, which never have to be cut.
_STAGES = (6, 9, 13, 19, 28)
# The search has a limited budget of steps. Each round of cuts spends this many steps per rule, plus
# one step for each cut that it examines.
_ROUND_STEPS = 20
# The search is skipped if the short commands with a unique template exceed this share and count.
_IRREGULAR_SHARE, _IRREGULAR_COUNT = 0.3, 200

# For each part that could become a rule, this holds the rules that contain it, with their cuts.
_Proposals = dict[Phrase, dict[Rule, Cut]]


def induce_exact(
    pairs: Sequence[Pair], lexicon: AlignmentLexicon, brackets: Brackets, with_phrases: bool = True
) -> list[Node]:
    """Returns a derivation of each pair, using as few different rules as the search can find.

    Without `with_phrases`, no rule is cut, so only single words fill slots.
    """
    inventory, ambiguous = _initial_inventory(pairs, lexicon)
    if dropped := _function_words(inventory) | _dependents(inventory, ambiguous):
        lexicon = {word: entries for word, entries in lexicon.items() if word not in dropped}
        inventory, ambiguous = _initial_inventory(pairs, lexicon)
    if _is_irregular(inventory):
        inventory.budget.steps = -1  # No small grammar exists, so all searches are skipped.
    cutter = _Cutter(inventory, brackets)
    if with_phrases:
        cutter.generalize(_STAGES)
    # An ambiguous pair is first tried with only its unambiguous links. If the grammar neither has
    # nor derives the resulting template, the other links are guessed.
    derive, roots = functools.cache(inventory.deriver().derive), []
    for pair, links in ambiguous.items():
        roots.append(inventory.flat_derivation(pair, alignment.unambiguous(links)))
        if derivation := derive(roots[-1].rule):
            expand(roots[-1], derivation)
        elif roots[-1].rule not in inventory.uses:
            roots[-1] = inventory.flat_derivation(pair, alignment.disambiguate(pair, links))
    inventory.add(roots)
    if with_phrases:
        cutter.generalize(_STAGES[-1:])
    drop_needless_nestings(inventory)
    _realign_one_word_examples(inventory)
    return inventory.roots


def _initial_inventory(
    pairs: Sequence[Pair], lexicon: AlignmentLexicon
) -> tuple[Inventory, dict[Pair, list[Link]]]:
    """Returns an inventory of the pairs with unambiguous links, and the links of the others."""
    inventory, roots, ambiguous = Inventory(), [], {}
    for pair in pairs:
        links = alignment.link(pair, lexicon)
        if links == alignment.unambiguous(links):
            roots.append(inventory.flat_derivation(pair, links))
        else:
            ambiguous[pair] = links
    inventory.add(roots)
    return inventory, ambiguous


def _is_irregular(inventory: Inventory) -> bool:
    """Returns whether many of the shortest third of the commands share no template with another."""
    rules = sorted((root.rule for root in inventory.roots), key=lambda x: len(x.phrase.command))
    short = [rule for rule in rules if len(rule.phrase.command) > 1][: len(rules) // 3]
    unique = sum(len(inventory.uses[rule]) == 1 for rule in short)
    return unique > max(_IRREGULAR_COUNT, _IRREGULAR_SHARE * len(short))


def _function_words(inventory: Inventory) -> set[str | int]:
    """Returns the frequent words that were aligned to tokens, but should be part of templates.

    No word with a different translation can replace such a word, and its token often appears in
    targets without being linked to any word.
    """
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


def _dependents(inventory: Inventory, ambiguous: Mapping[Pair, Sequence[Link]]) -> set[str]:
    """Returns the frequent words that align to a token only because they occur with its source.

    If `around` appears only as `around left`, it seems to produce `I_TURN_LEFT`. But it is never
    the only word aligned to that token, whereas `left` often is.
    """
    independent = {rule.phrase.command[0] for rule in inventory.uses if rule.phrase.is_word}
    counts: Counter[str] = Counter()
    for (command, _), links in ambiguous.items():
        for claimants in ({command[position] for position in link.words} for link in links):
            counts.update(claimants - independent if claimants & independent else ())
    return {word for word, count in counts.items() if count > _FREQUENT}


def _realign_one_word_examples(inventory: Inventory) -> None:
    """Repairs the alignment of the rare words that appear as one-word examples.

    Such a word may seem to produce all of its target, such as `LAMBDA a . shark ( a )`. If other
    one-word examples share a template that fits this target, such as `LAMBDA a . [1] ( a )`, the
    word is linked only to the tokens that fill the slot.
    """
    uses = inventory.category_uses()
    templates = [
        phrase
        for (_, phrase), nodes in inventory.uses.items()
        if phrase.is_slot and len(nodes) > RARE
    ]
    for root in inventory.roots:
        if root.rule.phrase.command[1:] or any(uses[x.rule.category] > RARE for x in root.children):
            continue
        command, target = root.pair()
        for template in sorted(templates, key=lambda template: -template.size):
            start, copies = template.target.index(0), template.target.count(0)
            tokens = target[start : start + (len(target) - len(template.target)) // copies + 1]
            if len(command) == 1 and tokens and template.filled([tokens]) == target:
                # The 0 marks where each copy of the tokens begins.
                starts = [i for i, x in enumerate(template.filled([(0, *tokens[1:])])) if x == 0]
                new = inventory.flat_derivation((command, target), [Link([0], tokens, starts)])
                root.rule, root.children = new.rule, new.children
                break
    inventory.add([])


class _Cutter:
    """The greedy search that cuts rules into frames and parts, to make the grammar smaller.

    It has four moves, whose names begin with `_cut_`. Each returns whether it changed a rule. A
    move is tried only if all moves before it changed nothing. A frame is *known* if it matches an
    existing rule's phrase, ignoring the category of the slot that the part would fill.
    """

    def __init__(self, inventory: Inventory, brackets: Brackets) -> None:
        self._inventory, self._longest = inventory, 0
        self._all_cuts = functools.lru_cache(4_000)(lambda phrase: list(cuts(phrase, brackets)))

    def generalize(self, stages: Sequence[int]) -> None:
        """Applies the moves until none helps, once for each limit on the length of a rule."""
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
        """Returns the phrase's cuts, unless it is too long for the stage or the budget is spent."""
        if len(phrase.command) > self._longest or self._inventory.budget.steps < 0:
            return ()
        found = self._all_cuts(phrase)
        self._inventory.budget.spend(len(found))
        return found

    def _known_frames(self) -> dict[Phrase, int]:
        """Returns each known frame, with the category that fills it most often."""
        rules = sorted(self._inventory.uses, key=lambda rule: len(self._inventory.uses[rule]))
        return dict(frame for rule in rules for frame in frames_of(rule.phrase))

    def _cut_known_parts(self) -> bool:
        """Cuts out of each rule a part that is already the phrase of some rule.

        The innermost part is chosen: a part without words if there is one, and then the smallest.
        """
        changed, frames = False, self._known_frames()
        for rule in list(self._inventory.uses):
            if known := [x for x in self._cuts(rule.phrase) if self._inventory.has(x.part)]:
                cut = min(known, key=lambda x: (x.part.has_words, x.part.size))
                self._inventory.cut(rule, cut, frames.get(cut.frame, SENTENCE))
                changed = True
        return changed

    def _parts_in_known_frames(self) -> _Proposals:
        frames = self._known_frames()
        proposals: _Proposals = defaultdict(dict)
        for rule in self._inventory.uses:
            for cut in self._cuts(rule.phrase):
                if cut.frame in frames:
                    proposals[cut.part][rule] = cut
        return proposals

    def _cut_new_parts(self) -> bool:
        """Cuts out new parts that fill known frames in several rules.

        One rule is enough for a part without slots, such as a word that alignment missed.
        """
        proposals = self._parts_in_known_frames()
        return self._apply_best(
            {part: rules for part, rules in proposals.items() if len(rules) > 1 or not part.slots}
        )

    def _cut_modifiers(self) -> bool:
        """Cuts out new parts with several slots, one of which takes their frame's usual filler.

        An example is `[noun] on [noun]` in a known frame that usually takes a noun. One rule is
        enough evidence for such a part, unless that rule is rare.
        """
        frames, uses = self._known_frames(), self._inventory.uses
        return self._apply_best(
            {
                part: rules
                for part, rules in self._parts_in_known_frames().items()
                for rule, cut in rules.items()
                if len(part.slots) > 1
                and frames[cut.frame] in part.slots
                and len(uses[rule]) > RARE
            }
        )

    def _cut_recursions(self) -> bool:
        """Cuts out a recursive part for which no frame is known yet.

        The evidence is a new frame that surrounds the part in one rule, and surrounds a larger part
        that contains it in another rule. Only one part is cut: the one whose frames have the
        largest total size.
        """
        frames = self._known_frames()
        parts_by_frame: dict[Phrase, dict[Phrase, tuple[Rule, Cut]]] = defaultdict(dict)
        has_known_frame = set()
        for rule in self._inventory.uses:
            for cut in self._cuts(rule.phrase):
                parts_by_frame[cut.frame][cut.part] = rule, cut
                if cut.frame in frames:
                    has_known_frame.add(rule)
        proposals: _Proposals = defaultdict(dict)
        for parts in parts_by_frame.values():
            for larger, (rule, _) in parts.items() if len(parts) > 1 else ():
                for _, inner, _ in self._cuts(larger) if rule not in has_known_frame else ():
                    if inner in parts and 0 < len(inner.slots) < len(larger.slots):
                        proposals[inner].update([parts[inner], parts[larger]])
        sizes = {part: sum(cut.frame.size for cut in x.values()) for part, x in proposals.items()}
        return self._apply_best(
            {x: proposals[x] for x in sorted(sizes, key=sizes.__getitem__)[-1:]}
        )

    def _apply_best(self, proposals: Mapping[Phrase, Mapping[Rule, Cut]]) -> bool:
        """Applies the proposals that save more than half as many symbols as the best one does.

        A proposal is skipped if it would cut a rule that a better proposal also wants to cut.
        """
        gains = {
            part: sum(rule.phrase.size for rule in rules) - part.size
            for part, rules in proposals.items()
        }
        threshold = max([0, *gains.values()]) / 2
        claimed: set[Rule] = set()
        for part in sorted((x for x in gains if gains[x] > threshold), key=lambda x: -gains[x]):
            if claimed.isdisjoint(proposals[part]):
                for rule, cut in proposals[part].items():
                    self._inventory.cut(rule, cut)
            claimed.update(proposals[part])
        return bool(claimed)
