"""The ways to cut a phrase in two: a part, and a frame with a slot in its place."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import OPEN, Phrase, Symbols, slots_before

_MARGIN = 4  # the most tokens by which a part's target reaches past its slots, on each side
_MOST_ALIKE = 8  # tokens that always come together, past which they are no brackets
_BARE_WORDS, _BARE_TOKENS = 3, 4  # the most in a part that has no slot
_BARE_AMONG = 24  # tokens of a phrase, past which there would be too many such parts to keep


class Bracket(NamedTuple):
    opening: str
    closing: str
    is_headed: bool  # as in `f ( x )`, and not in `( f x )`


Brackets = Sequence[Bracket]


class Cut(NamedTuple):
    frame: Phrase
    part: Phrase
    slot: int  # which of the frame's it fills. Its own slots were the phrase's from that one on.


def bracket_depths(symbols: Symbols, opening: str, closing: str) -> list[int]:
    return [0, *itertools.accumulate((x == opening) - (x == closing) for x in symbols)]


def find_brackets(targets: Sequence[Words]) -> Brackets:
    """Two tokens are brackets if they balance in every target, and nest in some."""
    counts = defaultdict(list)
    for number, target in enumerate(targets):
        for token, count in Counter(target).items():
            counts[token].append((number, count))
    alike = defaultdict(list)
    for token, each in counts.items():
        if any(count > 1 for _, count in each):
            alike[tuple(each)].append(token)
    found = []
    for lines, tokens in alike.items():
        if len(tokens) > _MOST_ALIKE:
            continue
        joined = tuple(x for number, _ in lines for x in targets[number]) if tokens[1:] else ()
        for opening, closing in itertools.permutations(tokens, 2):
            depths = bracket_depths(joined, opening, closing)
            if min(depths) == 0 and max(depths) > 1:
                is_headed = all(targets[number][0] != opening for number, _ in lines)
                found.append(Bracket(opening, closing, is_headed))
    return found


def cuts(phrase: Phrase, brackets: Brackets, between_slots: int | None = None) -> Iterator[Cut]:
    """A part is neither the whole command nor a bare slot, and its brackets balance.

    With `between_slots`, it has that many slots, and begins and ends with one.
    """
    command, target = phrase
    before, own_tokens = slots_before(command), sum(isinstance(x, str) for x in target)
    depths = [bracket_depths(target, x.opening, x.closing) for x in brackets if x.opening in target]
    stretches: Iterable[tuple[int, int]] = itertools.combinations(range(len(command) + 1), 2)
    if between_slots:
        places = [place for place, symbol in enumerate(command) if isinstance(symbol, int)]
        stretches = zip(places, (x + 1 for x in places[between_slots - 1 :]), strict=False)
    for start, stop in stretches:
        first, last = before[start], before[stop]
        words = stop - start
        if words == len(command) or (words == 1 and last > first):
            continue
        if last == first and (words > _BARE_WORDS or own_tokens > _BARE_AMONG):
            continue
        spans = _spans_around(target, first, last) if last > first else _bare_spans(target)
        for left, right in spans:
            if all(x[left] == x[right] == min(x[left:right]) for x in depths):
                rest = _without(target, left, right, first, last)
                if rest is not None:
                    own = tuple(x - first if isinstance(x, int) else x for x in target[left:right])
                    frame = Phrase((*command[:start], OPEN, *command[stop:]), rest)
                    yield Cut(frame, Phrase(command[start:stop], own), first)


def _bare_spans(target: Symbols) -> Iterator[tuple[int, int]]:
    for left in range(len(target)):
        for right in range(left, min(left + _BARE_TOKENS, len(target))):
            if isinstance(target[right], int):
                break
            yield left, right + 1


def _spans_around(target: Symbols, first: int, last: int) -> Iterator[tuple[int, int]]:
    """Those that begin at the first of these slots or just before, and hold them and no other."""
    begin = next(i for i, x in enumerate(target) if isinstance(x, int) and first <= x < last)
    lefts = [begin]
    while lefts[-1] > max(0, begin - _MARGIN) and isinstance(target[lefts[-1] - 1], str):
        lefts.append(lefts[-1] - 1)
    met, latest = set(), begin
    for place in range(begin, len(target)):
        symbol = target[place]
        if isinstance(symbol, int):
            if not first <= symbol < last:
                return
            met.add(symbol)
            latest = place
        if len(met) == last - first and place - latest <= _MARGIN:
            yield from ((left, place + 1) for left in lefts)


def _without(target: Symbols, left: int, right: int, first: int, last: int) -> Symbols | None:
    """With one slot for each copy of that span, unless the span's slots stand elsewhere too."""
    span, rest, place = target[left:right], list[str | int](), 0
    while place < len(target):
        symbol, may_repeat = target[place], last > first and place > left
        if place == left or (may_repeat and target[place : place + len(span)] == span):
            rest.append(first)
            place += len(span)
            continue
        if isinstance(symbol, int) and symbol >= first:
            if symbol < last:
                return None
            symbol += 1 - (last - first)
        rest.append(symbol)
        place += 1
    return tuple(rest)
