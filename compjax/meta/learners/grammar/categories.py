"""The last step of induction, which groups the phrases that can replace each other.

Each word starts in a category of its own, and so does each rule with each choice of categories for
its slots. Two categories merge if they have filled the same slot beside the same categories often
enough (Clark and Eyraud 2007). That makes more rules equal, and so leads to further merges.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from scipy.cluster.hierarchy import DisjointSet

from compjax import host_progress
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Rule

_MIN_SHARE = 0.1  # Two categories merge if they share this much of the rarer one's uses.
_MAX_CATEGORIES = 16  # Any rarer categories than these become one.

_Shape = tuple[Rule, tuple[int, ...]]  # a rule, and the category in each of its slots


def with_categories(roots: Sequence[Node]) -> list[Node]:
    """Returns copies of the derivations, whose rules have categories."""
    # Each distinct subtree gets a number, which is also its first category.
    numbers: dict[_Shape, int] = {}
    uses, of_node = Counter[int](), dict[Node, int]()
    for root in roots:
        for node in reversed(list(root.walk())):
            shape = node.rule, tuple(of_node[child] for child in node.children)
            of_node[node] = number = numbers.setdefault(shape, len(numbers))
            uses[number] += 1
    groups = DisjointSet(range(len(numbers)))
    shapes = Counter({(*shape, number): uses[number] for shape, number in numbers.items()})
    while _merge_substitutes(shapes, groups):
        host_progress.report(f"inducing a grammar, merging the categories of {len(shapes):,} rules")
        before, shapes = shapes, Counter()
        for (rule, children, category), count in before.items():
            shapes[rule, tuple(groups[x] for x in children), groups[category]] += count
    totals = Counter[int]()
    for (rule, _, category), count in shapes.items():
        totals[category] += count * (rule.category != SENTENCE)
    names = {x: min(1 + n, _MAX_CATEGORIES) for n, (x, _) in enumerate(totals.most_common())}
    renamed, known = [], dict[Rule, Rule]()
    for (rule, children), number in numbers.items():
        phrase = rule.phrase.with_slots(names[groups[x]] for x in children)
        new = Rule(rule.category and names[groups[number]], phrase)
        renamed.append(known.setdefault(new, new))
    return [Node.from_walk((renamed[of_node[x]], x.skipped) for x in root.walk()) for root in roots]


def _merge_substitutes(
    shapes: Counter[tuple[Rule, tuple[int, ...], int]], groups: DisjointSet
) -> bool:
    """Merges the categories that share enough contexts, and returns whether there were any.

    In each context, the categories are compared only with the commonest one there.
    """
    contexts: dict[Hashable, Counter[int]] = defaultdict(Counter)
    uses = Counter[int]()
    for (rule, children, category), count in shapes.items():
        uses[category] += count
        contexts[rule, children][category] += count
        for slot, child in enumerate(children):
            contexts[rule, slot, children[:slot] + children[slot + 1 :]][child] += count
    shared = Counter[tuple[int, int]]()
    for counts in contexts.values():
        if len(counts) > 1:
            commonest = max(counts, key=counts.__getitem__)
            for category, count in counts.items():
                shared[commonest, category] += count * (category != commonest)
    before = groups.n_subsets
    for both, count in shared.most_common():
        first, second = (groups[x] for x in both)
        if first != second and count >= _MIN_SHARE * min(uses[first], uses[second]):
            groups.merge(first, second)
            uses[groups[first]] = uses[first] + uses[second]
    return groups.n_subsets < before
