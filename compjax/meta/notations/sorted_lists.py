"""The notation of targets that are a list of clauses in a fixed order, as API calls often are.

In `FIND train FROM Oslo TO Rome`, each clause begins with a *keyword*, and the
clauses have the same order however the command is worded. The tree view puts each clause in
brackets, in the order of the command. Writing sorts them again.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import ClassVar, Self

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.alignment import Aligner
from compjax.meta.notations.base import VERBATIM, Notation, from_verbatim, sample, verbatim

OPEN, CLOSE = "⟨", "⟩"
_MIN_SHARE = 0.01  # A keyword follows a possible ending in at least this share of the targets.
_OFTEN = 0.1  # A token often stands somewhere if this share of its uses do.
_MIN_ENDINGS = 3  # A keyword follows at least this many different possible endings.
_SCREENED_LINES = 200  # Half of this many lines must be in one order, or nothing more is fitted.
_ORDERED_LINES = 20_000  # The order of the clauses is found from this many lines.
_TRIAL_LINES = 500  # Sorting is compared with the order of the words on this many lines.
_MIN_ADVANTAGE = 0.05  # It must reproduce this share of them more than the order of the words does.
_MAX_CLAUSES = 100  # Sorting compares every two clauses, so a longer list is left as it is.
_KEY_TOKENS = 8  # A clause's place in the order depends on at most this many of its first tokens.


@dataclasses.dataclass(frozen=True, eq=False)
class SortedListNotation(Notation):
    """Clauses that begin with keywords, and that have a fixed order.

    Attributes:
        keywords: The tokens that begin a clause.
        before: For two beginnings of clauses, such as `WITH bed` and `WITH meal`, that first
            differ in their last token and were seen together, the order that they usually have.
        aligner: The alignment that says which words each clause comes from.
    """

    name: ClassVar[str] = "a sorted list of clauses"
    keywords: Collection[str]
    before: frozenset[tuple[Words, Words]]
    aligner: Aligner

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self | None:
        if not (keywords := _keywords(pairs)):
            return None
        screened = sample(pairs, _SCREENED_LINES)
        rough = cls(keywords, _order(screened, keywords), Aligner({}))
        if 2 * sum(rough.write(x, rough.read(x, y)) == y for x, y in screened) < len(screened):
            return None
        notation = cls(
            keywords, _order(sample(pairs, _ORDERED_LINES), keywords), Aligner.fit(pairs)
        )
        # Sorting must explain the order of the clauses better than the order of the words does.
        advantage, trial = 0, sample(pairs, _TRIAL_LINES)
        for command, target in trial:
            if VERBATIM not in (view := notation.read(command, target)):
                advantage += notation.write(command, view) == target
                advantage -= tuple(x for x in view if x not in (OPEN, CLOSE)) == target
        return notation if advantage > _MIN_ADVANTAGE * len(trial) else None

    def read(self, command: Words, target: Words) -> Words:
        clauses = _clauses(target, self.keywords)
        is_short_set = len(set(clauses)) == len(clauses) <= _MAX_CLAUSES  # `write` drops repeats.
        if not is_short_set or not {OPEN, CLOSE, VERBATIM}.isdisjoint(target):
            return verbatim(target)
        links = self.aligner.links((command, target))
        words = {place: link.start for link in links for place in link.places}
        placed, start = [], 0
        for clause in clauses:
            found = sorted(words[x] for x in range(start, start + len(clause)) if x in words)
            placed.append((found[len(found) // 2] if found else -1, start, clause))
            start += len(clause)
        return tuple(token for *_, clause in sorted(placed) for token in (OPEN, *clause, CLOSE))

    def write(self, command: Words, view: Words) -> Words:
        if VERBATIM in view:
            return from_verbatim(view)
        runs = itertools.groupby(view, lambda token: token in (OPEN, CLOSE))
        clauses = list(dict.fromkeys(tuple(run) for is_bracket, run in runs if not is_bracket))

        def comes_first(one: Words, other: Words) -> bool:
            both = _beginnings(one, other)
            return both in self.before or (both[::-1] not in self.before and one < other)

        def predecessors(clause: Words) -> int:
            return sum(comes_first(other, clause) for other in clauses)

        if len(clauses) <= _MAX_CLAUSES:
            clauses = sorted(clauses, key=predecessors)
        return tuple(itertools.chain(*clauses))


def _clauses(tokens: Words, keywords: Collection[str]) -> list[Words]:
    """Splits a target before each keyword that is outside round brackets."""
    depths = itertools.accumulate(x.count("(") - x.count(")") for x in tokens)
    each = enumerate(zip(tokens, depths, strict=True))
    starts = [n for n, (token, depth) in each if not n or (token in keywords and not depth)]
    return [tokens[start:stop] for start, stop in itertools.pairwise([*starts, len(tokens)])]


def _order(pairs: Sequence[Pair], keywords: Collection[str]) -> frozenset[tuple[Words, Words]]:
    """Returns pairs of beginnings of clauses, each in the order that it has more often."""
    lists = (_clauses(target, keywords)[:_MAX_CLAUSES] for _, target in pairs)
    seen = Counter(both for clauses in lists for both in itertools.combinations(clauses, 2))
    orders = Counter[tuple[Words, Words]]()
    for both, count in seen.items():
        orders[_beginnings(*both)] += count
    return frozenset(both for both, count in orders.items() if count > orders[both[::-1]])


def _beginnings(one: Words, other: Words) -> tuple[Words, Words]:
    """Returns the beginnings of two clauses, up to the first token in which they differ."""
    same = len(list(itertools.takewhile(lambda x: x[0] == x[1], zip(one, other, strict=False))))
    return one[: min(same + 1, _KEY_TOKENS)], other[: min(same + 1, _KEY_TOKENS)]


def _keywords(pairs: Sequence[Pair]) -> frozenset[str]:
    """Returns the common tokens that often stand where a target could have ended.

    A target could end after a token that often ends one. A keyword must follow several different
    tokens of that kind.
    """
    uses = Counter(itertools.chain.from_iterable(target for _, target in pairs))
    endings = Counter(target[-1] for _, target in pairs)
    bigrams = Counter(itertools.chain.from_iterable(itertools.pairwise(y) for _, y in pairs))
    after_endings = defaultdict(list)
    for (before, token), count in bigrams.items():
        if endings[before] / uses[before] >= _OFTEN:
            after_endings[token].append(count)
    return frozenset(
        token
        for token, counts in after_endings.items()
        if sum(counts) > _MIN_SHARE * len(pairs) and sum(counts) / uses[token] > _OFTEN
        if len(counts) >= _MIN_ENDINGS
    )
