"""The working state of induction: a derivation of each training pair, and the rules that they use.

Induction changes this state in three ways. It cuts a rule in two, it removes a rule that the others
derive, and it merges two categories. Each change also rewrites the derivations, so the rules always
derive every training pair exactly.

Categories merge by substitutability (Clark and Eyraud 2007). Every new phrase starts in a category
of its own. A *frame* is a phrase with one slot singled out, such as `[_] twice`, and categories
that fill the same frames often enough become one.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from compjax import host_progress
from compjax.datasets.text.pairs import Pair
from compjax.meta.learners.grammar.alignment import Link, template
from compjax.meta.learners.grammar.cuts import Cut
from compjax.meta.learners.grammar.derivability import MAX_SYMBOLS, Budget, Constituent, Deriver
from compjax.meta.learners.grammar.rules import OPEN, SENTENCE, Node, Phrase, Rule, whole_command

RARE = 3  # A category or rule with at most this many uses is rare, and little is known about it.
_MAX_OPEN_CATEGORIES = 12
_MAX_STEPS = 20_000_000  # A language that needs more search steps than this has no small grammar.
_MERGE_FACTOR = 10  # One shared use is enough evidence to merge a category with this many uses.


def frames_of(phrase: Phrase) -> Iterator[tuple[Phrase, int]]:
    """Yields, for each slot, the phrase with that slot marked `OPEN`, and the slot's category.

    A phrase that is only a slot has no frames, because anything may be a whole command.
    """
    command, target = phrase
    for position, symbol in enumerate(command):
        if isinstance(symbol, int) and len(command) > 1:
            yield Phrase((*command[:position], OPEN, *command[position + 1 :]), target), symbol


def open_categories(rules: Iterable[Rule], uses: Counter[int]) -> list[int]:
    """Returns the categories that a rare word may really belong to, such as nouns or verbs.

    They are the commonest categories that contain single words with different translations.
    """
    meanings = Counter(x for x, _ in {(x, phrase.target) for x, phrase in rules if phrase.is_word})
    return [x for x, count in uses.most_common() if count > RARE and meanings[x] > 1][
        :_MAX_OPEN_CATEGORIES
    ]


class Inventory:
    """The derivations of the training pairs, indexed by the rules that they use.

    Attributes:
        budget: The search steps that induction has left.
        roots: The derivation of each training pair that has been added.
        uses: Every current rule, with the nodes of those derivations that use it.
    """

    def __init__(self) -> None:
        self.budget = Budget(_MAX_STEPS)
        self.roots: list[Node] = []
        self.uses: dict[Rule, list[Node]] = {}
        self._unused_categories = itertools.count(SENTENCE + 1)
        self._categories: dict[Phrase, int] = {}  # the commonest category of each known phrase

    def category_uses(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for rule, nodes in self.uses.items():
            counts[rule.category] += len(nodes)
        return counts

    def flat_derivation(self, pair: Pair, links: Sequence[Link]) -> Node:
        """Returns a derivation whose root has one slot for each linked word, without adding it."""
        phrase, fillers = template(pair, links)
        children = [Node(self._rule_for(filler), []) for filler in fillers]
        return Node(Rule(SENTENCE, phrase.with_slots(x.rule.category for x in children)), children)

    def add(self, roots: Iterable[Node]) -> None:
        """Adds these derivations, rebuilds `uses` and merges categories.

        Call it with no derivations after editing existing ones in place.
        """
        self.roots += roots
        self._recount()
        self.merge_categories()

    def _recount(self) -> None:
        self.uses = {}
        for root in self.roots:
            for node in root.walk():
                self.uses.setdefault(node.rule, []).append(node)

    def _categorize_whole_commands(self) -> None:
        """Derives a whole command through `S -> [C]` if its phrase has the category `C` elsewhere.

        Otherwise `S` would merge with every such category. A name and a verb may each be a whole
        command, but that must not let them replace each other.
        """
        inner = {phrase: category for category, phrase in self.uses if category != SENTENCE}
        changed = self._categorize_nested_sentences(inner)
        if changed or any(Rule(SENTENCE, phrase) in self.uses for phrase in inner):
            for root in self.roots:
                if category := inner.get(root.rule.phrase):
                    root.children = [Node(Rule(category, root.rule.phrase), root.children)]
                    root.rule = whole_command(category)
            self._recount()

    def _categorize_nested_sentences(self, inner: Mapping[Phrase, int]) -> bool:
        """Gives a sentence that fills a slot the category that its phrase has in `inner`.

        A filler of the form `S -> [C]` is replaced by its child. The result says whether any rule
        changed the categories of its slots.
        """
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
        """Merges categories that replace each other often enough, until no two categories do."""
        self._categorize_whole_commands()
        while merged := self._find_merges():
            host_progress.report(
                f"inducing a grammar, merging the categories of {len(self.uses):,} rules"
            )
            before, self.uses = self.uses, {}
            for (category, phrase), nodes in before.items():
                slots = [merged.get(x, x) for x in phrase.slots]
                self._assign(Rule(merged.get(category, category), phrase.with_slots(slots)), nodes)
        by_uses = sorted(self.uses, key=lambda rule: len(self.uses[rule]))
        self._categories = {phrase: category for category, phrase in by_uses}

    def has(self, phrase: Phrase) -> bool:
        return phrase in self._categories

    def cut(self, rule: Rule, cut: Cut, slot_category: int = SENTENCE) -> None:
        """Replaces a rule with the frame and the part of a cut, in every derivation.

        If the part is known mainly as a whole command, it gets the category `slot_category`.
        """
        part, inner = self._rule_for(cut.part), slice(cut.slot, cut.slot + len(cut.part.slots))
        part = Rule(part.category or slot_category, cut.part)
        nodes = self.uses.pop(rule)
        for node in nodes:
            node.children[inner] = [Node(part, node.children[inner])]
        self._assign(part, [node.children[cut.slot] for node in nodes])
        frame = cut.frame.with_slots([part.category if x == OPEN else x for x in cut.frame.slots])
        self._assign(Rule(rule.category, frame), nodes)

    def deriver(self) -> Deriver:
        """Returns a parser for the current rules. A rare category may count as any open one."""
        uses = self.category_uses()
        common = open_categories(self.uses, uses)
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

    def drop_derivable(self, longest: int = MAX_SYMBOLS) -> None:
        """Removes each rule of at most `longest` command symbols that the other rules can derive.

        The largest rules are tried first, and among equals the rarest.
        """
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

    def _rule_for(self, phrase: Phrase) -> Rule:
        """Returns the phrase with its commonest category. A new phrase gets a new category."""
        if phrase not in self._categories:
            self._categories[phrase] = next(self._unused_categories)
        return Rule(self._categories[phrase], phrase)

    def _assign(self, rule: Rule, nodes: list[Node]) -> None:
        for node in nodes:
            node.rule = rule
        self.uses.setdefault(rule, []).extend(nodes)

    def _find_merges(self) -> dict[int, int]:
        """Maps each category that should merge to the lowest-numbered category of its group.

        Two categories share a use when they fill the same frame, or contain the same phrase. They
        merge if they share `n` uses, and `10 n²` is at least the number of uses of the rarer one.
        In each frame or phrase, the categories are compared only with the most used of them.
        """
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
            if first != second and _MERGE_FACTOR * count**2 >= min(uses[first], uses[second]):
                groups.merge(first, second)
                uses[groups[first]] = uses[first] + uses[second]
        lowest = ((min(group), group) for group in groups.subsets() if len(group) > 1)
        return {category: low for low, group in lowest for category in group}


def expand(node: Node, derivation: Constituent) -> None:
    """Replaces a node's rule with a derivation of that rule, in place.

    The node's children become the leaves, with the categories that the derivation gave to them.
    """
    fillers = node.children

    def to_node(item: Constituent) -> Node:
        if item.rule is not None:
            return Node(item.rule, [to_node(child) for child in item.children])
        filler = fillers[int(item.target[0])]
        filler.rule = filler.rule._replace(category=item.category)
        return filler

    top = to_node(derivation)
    node.rule, node.children = top.rule, top.children
