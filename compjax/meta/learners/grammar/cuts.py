"""Lists the ways to cut a rule into two smaller rules, which is how induction generalizes.

A *cut* takes a contiguous *part* out of both sides of a phrase. What remains is the *frame*, which
has a new slot where the part was. Filling that slot with the part gives the phrase back:

```
phrase:  [1] twice and [2] => [1] [1] [2]
part:    [1] twice         => [1] [1]
frame:   [1] and [2]       => [1] [2]
```

If the targets contain brackets, no cut separates a bracket from its partner.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from compjax.datasets.text.pairs import Words
from compjax.meta.alignment import BRACKETS
from compjax.meta.learners.grammar.rules import PHRASE, Phrase, Symbols

_MAX_SLOTS = 6  # A part has at most this many slots.
MAX_WORDS = 4  # A part with one slot has at most this many words.
_MAX_TOKENS = 8  # A part has at most this many tokens on each side of its slots.
_BRACKET_CANDIDATES = 12  # Brackets are looked for among this many of the commonest tokens.


class Bracket(NamedTuple):
    """Two target tokens that act as an opening and a closing bracket."""

    opening: str
    closing: str
    is_headed: bool  # This is true for terms like `f ( x )`, and false for terms like `( f x )`.


class Cut(NamedTuple):
    """A part of a phrase, and where the phrase has it."""

    part: Phrase
    start: int  # the position of the part in the phrase's command
    slot: int  # the index, among the phrase's slots, of the part's first slot
    places: tuple[int, ...]  # the position of each occurrence of the part in the phrase's target


def find_brackets(targets: Sequence[Words]) -> list[Bracket]:
    """Finds the pairs of tokens that balance in nearly all targets that have them.

    Unless a pair is one of the usual brackets, it must also nest, and end some targets. Only the
    commonest pair can be headed.
    """
    targets = targets[:: 1 + len(targets) // 500]
    common = [x for x, _ in Counter(itertools.chain(*targets)).most_common(_BRACKET_CANDIDATES)]
    found = []
    for pair in dict.fromkeys([*BRACKETS, *itertools.permutations(common, 2)]):
        depths = [_depths(x, *pair) for x in targets if pair[0] in x or pair[1] in x]
        balanced = [x for x in depths if x[-1] == 0 == min(x)]
        nests = any(max(x) > 1 for x in balanced)
        ends = 20 * sum(target[-1] == pair[1] for target in targets) > len(depths)
        if len(balanced) > 0.8 * len(depths) and (pair in BRACKETS or (nests and ends)):
            found.append((len(balanced), pair))
    brackets: list[Bracket] = []
    for count, (opening, closing) in sorted(found, key=lambda each: -each[0]):
        if all({opening, closing}.isdisjoint(other[:2]) for other in brackets):
            is_headed = not brackets and 2 * sum(x[0] == opening for x in targets) < count
            brackets.append(Bracket(opening, closing, is_headed))
    return brackets


def _depths(target: Symbols, opening: str, closing: str) -> list[int]:
    """Returns the number of open brackets before each symbol, and at the end."""
    return [0, *itertools.accumulate((x == opening) - (x == closing) for x in target)]


def cuts(phrase: Phrase, brackets: Sequence[Bracket], words: int = MAX_WORDS) -> Iterator[Cut]:
    """Yields the smallest cuts of a phrase, whose part may be the phrase itself.

    A part with several slots begins and ends with one, and contains no smaller part of that kind. A
    part with one slot has up to `words` words, and either repeats that slot's target or ends with a
    closing bracket.
    """
    command, target = phrase
    positions = [-1, *(n for n, x in enumerate(command) if isinstance(x, int)), len(command)]
    places = defaultdict(list)
    for place, symbol in enumerate(target):
        places[symbol].append(place)
    depths = [_depths(target, x.opening, x.closing) for x in brackets if x.opening in target]
    openings, closings = ({x[side] for x in brackets} for side in (0, 1))
    # With terms like `f ( x )`, a part begins and ends with a term, and no head leaves its bracket.
    may_start = may_stop = set(range(len(target) + 1))
    if brackets and brackets[0].is_headed:
        before_bracket = [x == brackets[0].opening for x in (*target, "")]
        may_start = {
            n
            for n, x in enumerate(target)
            if not before_bracket[n]
            if isinstance(x, int) or x in openings or before_bracket[n + 1]
        }
        may_stop = {
            n
            for n, x in enumerate(target, start=1)
            if not before_bracket[n] and (isinstance(x, int) or x in closings)
        }

    def is_whole(start: int, stop: int) -> bool:
        is_term = start in may_start and stop in may_stop
        return is_term and all(x[start] == x[stop] == min(x[start:stop]) for x in depths)

    limit = len(positions) - 2
    for first in reversed(range(limit)):
        for stop in range(first + 1, min(limit, first + _MAX_SLOTS) + 1):
            slots, found = range(first, stop), False
            left, right = positions[first + 1], positions[stop] + 1
            reach = words * (len(slots) == 1)
            if reach and len(places[first]) == 1 and not depths:
                continue
            starts = range(left, max(positions[first], left - reach - 1), -1)
            stops = range(right, min(positions[stop + 1], right + reach) + 1)
            for piece, occurrences in _pieces(target, slots, places, is_whole):
                found = True
                part_target = tuple(x - first if isinstance(x, int) else x for x in piece)
                needs_word = piece.count(first) > 1 or piece[-1] in closings
                for i, j in itertools.product(starts, stops):
                    if not reach or (0 < j - i - 1 <= reach and needs_word):
                        yield Cut(Phrase(command[i:j], part_target), i, first, occurrences)
            if found and len(slots) > 1:
                limit = stop - 1
                break


def _pieces(
    target: Symbols, slots: range, places: dict, is_whole: Callable[[int, int], bool]
) -> Iterator[tuple[Symbols, tuple[int, ...]]]:
    """Yields each span of a target whose occurrences hold all of these slots, and no other slot."""
    own = sorted(place for slot in slots for place in places[slot])
    start, stop = own[0], max(places[slot][0] for slot in slots) + 1
    if any(isinstance(x, int) and x not in slots for x in target[start:stop]):
        return
    starts, stops = [start], [stop]
    while start and isinstance(target[start - 1], str) and len(starts) <= _MAX_TOKENS:
        starts.append(start := start - 1)
    while stop < min(len(target), own[-1] + 1 + _MAX_TOKENS):
        if isinstance(target[stop], int) and target[stop] not in slots:
            break
        stops.append(stop := stop + 1)
    for start, stop in itertools.product(starts, stops):
        if not is_whole(start, stop):
            continue
        piece, occurrences, end = target[start:stop], [start], stop
        for place in own:
            if place >= end:
                again = place - (own[0] - start)
                if again < end or target[again : again + len(piece)] != piece:
                    break
                occurrences.append(again)
                end = again + len(piece)
        else:
            yield piece, tuple(occurrences)


def frame(phrase: Phrase, made: Sequence[Cut]) -> Phrase:
    """Returns what remains of a phrase after cuts that do not overlap, given from right to left."""
    command, target = list(phrase.command), list[str | int | None](phrase.target)
    for part, start, slot, places in made:
        command[start : start + len(part.command)] = [PHRASE]
        for place in places:
            target[place : place + len(part.target)] = [slot] + [None] * (len(part.target) - 1)
    numbers = {x: n for n, x in enumerate(sorted({x for x in target if isinstance(x, int)}))}
    kept = (numbers[x] if isinstance(x, int) else x for x in target if x is not None)
    return Phrase(tuple(command), tuple(kept))
