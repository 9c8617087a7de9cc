"""A grammar, as the derivations of its training pairs and the tables that follow from them."""

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import PRNGKeyArray

from compjax import host_progress
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.corpus import Text, from_memory
from compjax.meta.learners.grammar.alignment import find_lexicon
from compjax.meta.learners.grammar.approximate import induce_loose
from compjax.meta.learners.grammar.cuts import find_brackets
from compjax.meta.learners.grammar.induction import induce_exact
from compjax.meta.learners.grammar.operators import separate_operators
from compjax.meta.learners.grammar.rules import SENTENCE, Node, Phrase, Rule
from compjax.meta.learners.grammar.weights import RuleTable, Trees, Weights, init_weights

# By Good and Turing, the share of pairs that need a rule of their own is about that of new commands
# which no rule covers. Fewer such pairs than `_FEW` say too little, and teach a network little.
_COMPLETE, _EXACT, _FEW = 0.01, 0.15, 20
_OWN_SLOTS = 2_000  # have weights of their own; rarer ones share those of their category
_MOST_NODES = 128  # in a derivation that the weights are trained on


@dataclasses.dataclass(frozen=True)
class Grammar:
    """A synchronous grammar, from `induce_grammar`. `print` shows its rules.

    Attributes:
        stored: All of it, as JSON. It is rebuilt from that alone.

    Examples:
        >>> from compjax import meta
        >>> lines = [("dax", "RED"), ("wif", "BLUE"), ("dax twice", "RED RED")]
        >>> grammar = meta.induce_grammar(lines)
        >>> meta.Grammar(grammar.stored) == grammar, grammar.is_loose
        (True, False)
    """

    stored: str = dataclasses.field(repr=False)

    @classmethod
    def of(cls, roots: Sequence[Node], is_loose: bool, is_complete: bool) -> Self:
        """Rules and categories are numbered by their uses."""
        uses = Counter(node.rule for root in roots for node in root.walk())
        categories: Counter[int] = Counter()
        for rule, count in uses.items():
            categories[rule.category] += count
        order = dict.fromkeys([SENTENCE, *(category for category, _ in categories.most_common())])
        names = {category: number for number, category in enumerate(order)}
        numbers = {rule: number for number, (rule, _) in enumerate(uses.most_common())}
        stored = {
            "is_loose": is_loose,
            "is_complete": is_complete,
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
        return {"grammar": np.frombuffer(self.stored.encode(), np.uint8)}

    def __getstate__(self) -> dict[str, str]:
        return {"stored": self.stored}

    @functools.cached_property
    def _parsed(self) -> dict[str, Any]:
        return json.loads(self.stored)

    @property
    def is_loose(self) -> bool:
        """Whether it skips words, as the training pairs have too many wordings for exact rules."""
        return self._parsed["is_loose"]

    @property
    def is_complete(self) -> bool:
        """Whether its rules should cover nearly all new commands, so that it needs no network."""
        return self._parsed["is_complete"]

    @property
    def summary(self) -> str:
        """One sentence on its kind and its size."""
        kind = "loose" if self.is_loose else "exact"
        network = "needs no network" if self.is_complete else "has a network beside it"
        return f"The grammar is {kind}, has {len(self.rules):,} rules, and {network}."

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """The most used first."""
        each = self._parsed["rules"]
        return [Rule(category, Phrase(tuple(x), tuple(y))) for category, x, y in each]

    @functools.cached_property
    def numbers(self) -> dict[Rule, int]:
        return {rule: number for number, rule in enumerate(self.rules)}

    @functools.cached_property
    def derivations(self) -> list[Node]:
        return [
            Node.from_walk((self.rules[rule], tuple(map(tuple, gaps))) for rule, *gaps in steps)
            for steps in self._parsed["derivations"]
        ]

    @functools.cached_property
    def table(self) -> RuleTable:
        """For `inside`. In a loose grammar, words with the same tokens share subcategories."""
        used = [step[0] for steps in self._parsed["derivations"] for step in steps]
        firsts: dict[Hashable, int] = {}
        tied = [
            firsts.setdefault((x, y.target) if self.is_loose and y.is_word else number, number)
            for number, (x, y) in enumerate(self.rules)
        ]
        categories = np.array([rule.category for rule in self.rules], np.int32)
        return RuleTable(categories, np.bincount(used).astype(np.float32), np.array(tied, np.int32))

    @functools.cached_property
    def slots(self) -> list[list[int]]:
        """For each rule, the numbers of its slots' weights."""
        numbers: dict[Hashable, int] = {"the root": 0}

        def number(own: Hashable, category: int) -> int:
            return numbers.setdefault(own if len(numbers) < _OWN_SLOTS else category, len(numbers))

        return [
            [number((rule, place), category) for place, category in enumerate(rule.phrase.slots)]
            for rule in self.rules
        ]

    @functools.cached_property
    def trees(self) -> Trees:
        """The derivations, for `inside`. Of a very large one, only the first nodes are there."""
        width = min(max(map(len, self._parsed["derivations"])), _MOST_NODES)
        rows = np.tile(np.array([-1, 0, 0], np.int32), (len(self._parsed["derivations"]), width, 1))
        for row, steps in zip(rows, self._parsed["derivations"], strict=True):
            unfilled, nodes = [(0, 0)], []
            for place, (rule, *_) in enumerate(steps[:width]):
                nodes.append((rule, *unfilled.pop()))
                unfilled += [(place, slot) for slot in reversed(self.slots[rule])]
            row[: len(nodes)] = nodes
        return Trees(*rows.transpose(2, 0, 1))

    def init(self, key: PRNGKeyArray, subcategories: int = 12) -> Weights:
        """Random weights, for `inside` to train."""
        slots = 1 + max(max(own, default=0) for own in self.slots)
        return init_weights(key, len(self.rules), slots, subcategories)

    def listed(self) -> list[tuple[Rule, int]]:
        """Each rule with its uses: first those with slots, and then the words by category."""
        each = zip(self.rules, np.asarray(self.table.uses, int).tolist(), strict=True)
        return sorted(each, key=lambda x: 0 if x[0].phrase.slots else 1 + x[0].category)

    def __str__(self) -> str:
        return "\n".join(f"{uses:>7,}  {rule}" for rule, uses in self.listed())


@functools.lru_cache(1)  # so that a run works out the tables of its grammar only once
def _from_json(stored: str) -> Grammar:
    return Grammar(stored)


def induce_grammar(pairs: Iterable[tuple[Text, Text]], *, phrases: bool = True) -> Grammar:
    """Finds the words and phrases that can replace each other. It draws no random numbers.

    Args:
        pairs: Commands with their targets, each a string or a sequence of words. Where a
            command has several targets, only its commonest are used.
        phrases: Without them, only single words get slots.

    Examples:
        >>> from compjax import meta
        >>> words = {"dax": "RED", "wif": "BLUE"}
        >>> twice = [(f"{word} twice", f"{token} {token}") for word, token in words.items()]
        >>> print(meta.induce_grammar([*words.items(), *twice]))
              2  S -> [C1:1] => [1]
              2  S -> [C1:1] twice => [1] [1]
              2  C1 -> dax => RED
              2  C1 -> wif => BLUE
    """
    lines = sorted(set(with_commonest_targets(from_memory(pairs, "pairs").pairs)))
    host_progress.report("inducing a grammar, aligning words with tokens")
    found = lines, find_lexicon(lines), find_brackets([target for _, target in lines]), phrases
    roots = induce_exact(*found)
    uses = Counter(node.rule for root in roots for node in root.walk())
    own_rules = {rule for rule, count in uses.items() if count == 1 and rule.phrase.command[1:]}
    alone = sum(any(node.rule in own_rules for node in root.walk()) for root in roots)
    if alone >= max(_FEW, _EXACT * len(lines)) and (loose := induce_loose(*found)):
        return Grammar.of(loose, is_loose=True, is_complete=False)
    separate_operators(roots)
    return Grammar.of(roots, False, is_complete=alone < max(_FEW, _COMPLETE * len(lines)))
