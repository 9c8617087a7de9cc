"""The `Grammar` class, which holds the rules and the derivations of the training pairs."""

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import PRNGKeyArray

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule, without_categories
from compjax.meta.learners.grammar.weights import RuleTable, Trees, Weights, init_weights

# Only this many slots have weights of their own. Rarer slots share the weights of their category.
_MAX_SEPARATE_SLOTS = 2_000
_MAX_NODES = 128  # The weights are trained on at most this many nodes of a derivation.


class Mistake(NamedTuple):
    """A training pair that induction took for a mistake, with the target that the rules give."""

    command: Words
    target: Words
    derived: Words


@dataclasses.dataclass(frozen=True)
class Grammar:
    """A synchronous grammar, whose rules generate a command and its target together.

    `induce_grammar` makes one. Printing it shows each rule with its number of uses in training.

    Attributes:
        stored: The rules and the derivations of the training pairs, as JSON. Everything else is
            computed from this string.

    Examples:
        >>> from compjax import meta
        >>> lines = [("dax", "RED"), ("wif", "BLUE"), ("dax twice", "RED RED")]
        >>> grammar = meta.induce_grammar(lines)
        >>> meta.Grammar(grammar.stored) == grammar, grammar.is_loose
        (True, False)
    """

    stored: str = dataclasses.field(repr=False)

    @classmethod
    def of(
        cls, roots: Sequence[Node], is_loose: bool, mistakes: Sequence[Sequence[Words]] = ()
    ) -> Self:
        """Makes a grammar from derivations. The commonest rules and categories come first."""
        uses = Counter(node.rule for root in roots for node in root.walk())
        categories: Counter[int] = Counter()
        for rule, count in uses.items():
            categories[rule.category] += count
        order = dict.fromkeys([SENTENCE, *(category for category, _ in categories.most_common())])
        names = {category: number for number, category in enumerate(order)}
        numbers = {rule: number for number, (rule, _) in enumerate(uses.most_common())}
        stored = {
            "is_loose": is_loose,
            "is_complete": not is_loose,
            "mistakes": mistakes,
            "rules": [
                [names[category], *phrase.with_slots(names[x] for x in phrase.slots)]
                for category, phrase in numbers
            ],
            "derivations": [
                [[numbers[node.rule], *node.skipped] for node in root.walk()] for root in roots
            ],
        }
        return cls(json.dumps(stored, separators=(",", ":")))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Grammar":
        """Reads the grammar that `to_arrays` wrote."""
        return _from_json(arrays["grammar"].tobytes().decode())

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the grammar as an array of bytes, which a run can store."""
        return {"grammar": np.frombuffer(self.stored.encode(), np.uint8)}

    def __getstate__(self) -> dict[str, str]:
        return {"stored": self.stored}

    @functools.cached_property
    def _parsed(self) -> dict[str, Any]:
        return json.loads(self.stored)

    @property
    def is_loose(self) -> bool:
        """Whether the grammar is approximate, because many commands have a wording of their own."""
        return self._parsed["is_loose"]

    @property
    def is_complete(self) -> bool:
        """Whether the rules should cover nearly all new commands, so that no network is needed."""
        return self._parsed["is_complete"]

    @property
    def mistakes(self) -> list[Mistake]:
        """The training pairs that induction took for mistakes."""
        return [Mistake(*map(tuple, each)) for each in self._parsed.get("mistakes", ())]

    @property
    def summary(self) -> str:
        """A note for the user on the kind and the size of the grammar."""
        size = f"The induced grammar has {len(self.rules):,} rules."
        if count := len(self.mistakes):
            size += f" Training pairs that it took for mistakes: {count:,} (see compjax explain)."
        if self.is_loose:
            return (
                f"{size} It is approximate, because many training commands have a wording of their "
                "own. A network chooses between the grammar's answers and its own."
            )
        if self.is_complete:
            return f"{size} It should cover nearly all new commands, so no network is trained."
        return f"{size} A network answers the commands that it cannot parse."

    @property
    def steps(self) -> list[list[Any]]:
        """Each derivation in preorder. A node is its rule's number, and then any skipped words."""
        return self._parsed["derivations"]

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """The rules, with the most used first."""
        stored = self._parsed["rules"]
        return [Rule(category, Phrase(tuple(x), tuple(y))) for category, x, y in stored]

    @functools.cached_property
    def numbers(self) -> dict[Rule, int]:
        """The index of each rule in `rules`."""
        return {rule: number for number, rule in enumerate(self.rules)}

    @functools.cached_property
    def without_categories(self) -> set[Rule]:
        """The distinct rules, when all phrases are taken to have one category."""
        return set(map(without_categories, self.rules))

    @functools.cached_property
    def derivations(self) -> list[Node]:
        """The derivations of the training pairs, as trees."""
        return list(map(self.derivation, self.steps))

    def derivation(self, steps: Sequence[Any]) -> Node:
        """Returns one entry of `steps` as a tree."""
        return Node.from_walk((self.rules[rule], tuple(map(tuple, gaps))) for rule, *gaps in steps)

    @functools.cached_property
    def table(self) -> RuleTable:
        """The category and the number of uses of each rule, as the arrays that `inside` takes.

        In an approximate grammar, words with the same category and translation share their weights.
        """
        used = [step[0] for steps in self.steps for step in steps]
        first_rule: dict[Hashable, int] = {}
        tied = [
            first_rule.setdefault(
                (category, phrase.target) if self.is_loose and not phrase.slots else number, number
            )
            for number, (category, phrase) in enumerate(self.rules)
        ]
        categories = np.array([rule.category for rule in self.rules], np.int32)
        return RuleTable(categories, np.bincount(used).astype(np.float32), np.array(tied, np.int32))

    @functools.cached_property
    def slots(self) -> list[list[int]]:
        """The index into the weights for each slot of each rule. Index 0 belongs to the root."""
        numbers: dict[Hashable, int] = {"the root": 0}

        def number(slot: Hashable, category: int) -> int:
            return numbers.setdefault(
                slot if len(numbers) < _MAX_SEPARATE_SLOTS else category, len(numbers)
            )

        return [
            [number((rule, index), category) for index, category in enumerate(rule.phrase.slots)]
            for rule in self.rules
        ]

    @functools.cached_property
    def trees(self) -> Trees:
        """The derivations as the arrays that `inside` takes. Very large ones are truncated."""
        width = min(max(map(len, self.steps)), _MAX_NODES)
        rows = np.tile(np.array([-1, 0, 0], np.int32), (len(self.steps), width, 1))
        for row, steps in zip(rows, self.steps, strict=True):
            unfilled, nodes = [(0, 0)], []
            for index, (rule, *_) in enumerate(steps[:width]):
                nodes.append((rule, *unfilled.pop()))
                unfilled += [(index, slot) for slot in reversed(self.slots[rule])]
            row[: len(nodes)] = nodes
        return Trees(*rows.transpose(2, 0, 1))

    @functools.cached_property
    def skipped(self) -> Counter[tuple[int, int, str]]:
        """How often each rule skipped each word in each gap, keyed by `(rule, gap, word)`."""
        return Counter(
            (rule, gap, word)
            for steps in self.steps
            for rule, *gaps in steps
            for gap, words in enumerate(gaps)
            for word in words
        )

    @functools.cached_property
    def words(self) -> dict[str, int]:
        """Each word of the training commands, with the number of times that a rule has read it."""
        counts = Counter(dict.fromkeys((word for *_, word in self.skipped), 0))
        for (_, phrase), uses in self.listed():
            counts.update(dict.fromkeys(phrase.words, uses))
        return dict(counts)

    @property
    def slot_count(self) -> int:
        """The number of slots that have weights, including the root."""
        return 1 + max(max(indices, default=0) for indices in self.slots)

    def common_rules(self, rare: float) -> list[int]:
        """Returns the numbers of the rules that have more than `rare` uses."""
        return np.flatnonzero(np.asarray(self.table.uses) > rare).tolist()

    def init(self, key: PRNGKeyArray, subcategories: int = 20) -> Weights:
        """Returns random initial weights, which `inside` takes."""
        return init_weights(key, len(self.rules), self.slot_count, subcategories)

    def listed(self) -> list[tuple[Rule, int]]:
        """Returns each rule with its uses: first the rules with slots, then others by category."""
        each = zip(self.rules, np.asarray(self.table.uses, int).tolist(), strict=True)
        return sorted(each, key=lambda x: 0 if x[0].phrase.slots else 1 + x[0].category)

    def __str__(self) -> str:
        return "\n".join(f"{uses:>7,}  {rule}" for rule, uses in self.listed())


@functools.lru_cache(1)  # A run then computes the cached properties of its grammar only once.
def _from_json(stored: str) -> Grammar:
    return Grammar(stored)
