"""The rules that the training pairs are made of so far, and the changes that keep them so."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from compjax import host_progress
from compjax.datasets.text.pairs import Pair
from compjax.meta.learners.grammar.alignment import Link, template
from compjax.meta.learners.grammar.cuts import Cut
from compjax.meta.learners.grammar.deriving import LONGEST, Budget, Deriver, Piece
from compjax.meta.learners.grammar.rules import OPEN, SENTENCE, Node, Phrase, Rule, whole_command

RARE = 3  # a category with no more uses may yet turn out to be any category of words
_READINGS = 12  # the commonest of those are tried
_MOST_STEPS = 20_000_000  # a language that needs more has no small grammar
_TRUST = 10  # one shared use is evidence enough for a category with this many uses


def frames_of(phrase: Phrase) -> Iterator[tuple[Phrase, int]]:
    """With each slot in turn left open, and the category that it had."""
    command, target = phrase
    for place, symbol in enumerate(command):
        if isinstance(symbol, int) and len(command) > 1:
            yield Phrase((*command[:place], OPEN, *command[place + 1 :]), target), symbol


def word_categories(rules: Iterable[Rule], uses: Counter[int]) -> list[int]:
    """The commonest with words of several meanings, which is where a rare word may belong."""
    meanings = Counter(x for x, _ in {(x, phrase.target) for x, phrase in rules if phrase.is_word})
    return [x for x, count in uses.most_common() if count > RARE and meanings[x] > 1][:_READINGS]


class Inventory:
    """Each training pair is derived by a tree of the nodes in `uses`, before and after a change."""

    def __init__(self) -> None:
        self.budget = Budget(_MOST_STEPS)
        self.roots: list[Node] = []
        self.uses: dict[Rule, list[Node]] = {}
        self._unused_categories = itertools.count(SENTENCE + 1)
        self._categories: dict[Phrase, int] = {}  # the commonest of each

    def category_uses(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for rule, nodes in self.uses.items():
            counts[rule.category] += len(nodes)
        return counts

    def sentence(self, pair: Pair, links: Sequence[Link]) -> Node:
        """The pair with a slot for each linked word. It has no use until it is added."""
        phrase, entries = template(pair, links)
        children = [Node(self._rule(entry), []) for entry in entries]
        return Node(Rule(SENTENCE, phrase.with_slots(x.rule.category for x in children)), children)

    def add(self, roots: Iterable[Node]) -> None:
        self.roots += roots
        self._recount()
        self.merge_categories()

    def _recount(self) -> None:
        self.uses = {}
        for root in self.roots:
            for node in root.walk():
                self.uses.setdefault(node.rule, []).append(node)

    def _lift_fragments(self) -> None:
        """A phrase that stands alone keeps the category that it has within others.

        Names and verbs may each be whole commands, which does not let them replace each other.
        """
        inner = {phrase: category for category, phrase in self.uses if category != SENTENCE}
        nested = self._unwrap_fillers(inner)
        if nested or any(Rule(SENTENCE, phrase) in self.uses for phrase in inner):
            for root in self.roots:
                if category := inner.get(root.rule.phrase):
                    root.children = [Node(Rule(category, root.rule.phrase), root.children)]
                    root.rule = whole_command(category)
            self._recount()

    def _unwrap_fillers(self, inner: Mapping[Phrase, int]) -> bool:
        """The same for such a phrase where it fills a slot as a sentence."""
        changed = False
        for rule, nodes in self.uses.items():
            for node in nodes if SENTENCE in rule.phrase.slots else ():
                for slot, child in enumerate(node.children):
                    category, phrase = child.rule
                    if category == SENTENCE and phrase in inner:
                        child.rule = Rule(inner[phrase], phrase)
                    elif phrase.slots and child.rule == whole_command(phrase.slots[0]):
                        node.children[slot] = child.children[0]
                slots = tuple(child.rule.category for child in node.children)
                if slots != node.rule.phrase.slots:
                    node.rule, changed = Rule(rule.category, rule.phrase.with_slots(slots)), True
        return changed

    def merge_categories(self) -> None:
        """Categories that replace each other often enough become one, until no two do."""
        self._lift_fragments()
        while merged := self._mergers():
            host_progress.report(
                f"inducing a grammar, merging the categories of {len(self.uses):,} rules"
            )
            before, self.uses = self.uses, {}
            for (category, phrase), nodes in before.items():
                slots = [merged.get(x, x) for x in phrase.slots]
                self._use(Rule(merged.get(category, category), phrase.with_slots(slots)), nodes)
        by_uses = sorted(self.uses, key=lambda rule: len(self.uses[rule]))
        self._categories = {phrase: category for category, phrase in by_uses}

    def has(self, phrase: Phrase) -> bool:
        return phrase in self._categories

    def cut(self, rule: Rule, cut: Cut, usual: int = SENTENCE) -> None:
        """A part that has only been a whole command takes the frame's `usual` category."""
        part, inner = self._rule(cut.part), slice(cut.slot, cut.slot + len(cut.part.slots))
        part = Rule(part.category or usual, cut.part)
        nodes = self.uses.pop(rule)
        for node in nodes:
            node.children[inner] = [Node(part, node.children[inner])]
        self._use(part, [node.children[cut.slot] for node in nodes])
        frame = cut.frame.with_slots([part.category if x == OPEN else x for x in cut.frame.slots])
        self._use(Rule(rule.category, frame), nodes)

    def deriver(self) -> Deriver:
        uses = self.category_uses()
        common = word_categories(self.uses, uses)
        nestings = {
            (rule, slot, child.rule)
            for rule, nodes in self.uses.items()
            for node in (nodes if rule.phrase.slots else ())
            for slot, child in enumerate(node.children)
            if child.children
        }
        return Deriver(
            self.uses, lambda x: [x] if uses[x] > RARE else [x, *common], nestings, self.budget
        )

    def drop_derivable(self, longest: int = LONGEST) -> None:
        """Of the rules with no longer commands, those go that the others make."""
        deriver, dropped = self.deriver(), {}
        for rule in sorted(self.uses, key=lambda x: (-x.phrase.size, len(self.uses[x]))):
            if 1 < len(rule.phrase.command) <= longest and (derivation := deriver.derive(rule)):
                dropped[rule] = derivation
                del self.uses[rule]
        for root in self.roots if dropped else ():
            for node in root.walk():
                while node.rule in dropped:
                    expand(node, dropped[node.rule])
        self.add([])

    def _rule(self, phrase: Phrase) -> Rule:
        """A new phrase has a category of its own."""
        if phrase not in self._categories:
            self._categories[phrase] = next(self._unused_categories)
        return Rule(self._categories[phrase], phrase)

    def _use(self, rule: Rule, nodes: list[Node]) -> None:
        for node in nodes:
            node.rule = rule
        self.uses.setdefault(rule, []).extend(nodes)

    def _mergers(self) -> dict[int, int]:
        """For some categories, a lower one to join. Evidence must grow as the root of the uses."""
        contexts: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for (category, phrase), nodes in self.uses.items():
            if category != SENTENCE:
                contexts[phrase][category] += len(nodes)
            for frame, filler in frames_of(phrase):
                contexts[frame][filler] += len(nodes)
        shared: Counter[tuple[int, int]] = Counter()
        uses = self.category_uses()
        for counts in contexts.values():
            if len(counts) > 1:
                largest = max(counts, key=uses.__getitem__)
                for category, count in counts.items():
                    shared[largest, category] += min(count, counts[largest])
        groups = DisjointSet(uses)
        for both, count in shared.most_common():
            first, second = (groups[x] for x in both)
            if first != second and _TRUST * count**2 >= min(uses[first], uses[second]):
                groups.merge(first, second)
                uses[groups[first]] = uses[first] + uses[second]
        lowest = ((min(group), group) for group in groups.subsets() if len(group) > 1)
        return {category: low for low, group in lowest for category in group}


def expand(node: Node, derivation: Piece) -> None:
    """Puts the rules that derive the node's in its place."""
    fillers = node.children

    def grown(piece: Piece) -> Node:
        if piece.rule is not None:
            return Node(piece.rule, [grown(child) for child in piece.children])
        filler = fillers[int(piece.target[0])]
        filler.rule = filler.rule._replace(category=piece.category)
        return filler

    top = grown(derivation)
    node.rule, node.children = top.rule, top.children
