"""Lists the ways to cut a phrase into two smaller phrases, which is how induction generalizes.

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
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.rules import OPEN, Phrase, Symbols, slots_before

_MARGIN = 4  # A part's target extends at most this many tokens beyond its slots, on each side.
_MAX_BRACKET_CANDIDATES = 8  # If more tokens than this always occur together, none is a bracket.
# A part without slots has at most this many words and tokens.
_SLOTLESS_WORDS, _SLOTLESS_TOKENS = 3, 4
# A phrase with more tokens than this would have too many parts without slots, so it gets none.
_SLOTLESS_PHRASE_TOKENS = 24


class Bracket(NamedTuple):
    """Two target tokens that act as an opening and a closing bracket."""

    opening: str
    closing: str
    is_headed: bool  # This is true for terms like `f ( x )`, and false for terms like `( f x )`.


Brackets = Sequence[Bracket]


class Cut(NamedTuple):
    """A phrase, cut into a frame and the part that fills one of the frame's slots."""

    frame: Phrase
    part: Phrase
    slot: int  # the index of that slot; in the uncut phrase, the part's slots start at this index


def bracket_depths(symbols: Symbols, opening: str, closing: str) -> list[int]:
    """Returns the number of open brackets before each symbol, and at the end."""
    return [0, *itertools.accumulate((x == opening) - (x == closing) for x in symbols)]


def find_brackets(targets: Sequence[Words]) -> Brackets:
    """Finds the pairs of tokens that balance in every target, and that nest in some target."""
    counts = defaultdict(list)
    for line, target in enumerate(targets):
        for token, count in Counter(target).items():
            counts[token].append((line, count))
    # Two tokens can balance only if every target has equally many of them.
    with_counts = defaultdict(list)
    for token, by_line in counts.items():
        if any(count > 1 for _, count in by_line):
            with_counts[tuple(by_line)].append(token)
    brackets = []
    for by_lines, tokens in with_counts.items():
        if len(tokens) > _MAX_BRACKET_CANDIDATES:
            continue
        joined = tuple(x for line, _ in by_lines for x in targets[line]) if tokens[1:] else ()
        for opening, closing in itertools.permutations(tokens, 2):
            depths = bracket_depths(joined, opening, closing)
            if min(depths) == 0 and max(depths) > 1:
                is_headed = all(targets[line][0] != opening for line, _ in by_lines)
                brackets.append(Bracket(opening, closing, is_headed))
    return brackets


def cuts(phrase: Phrase, brackets: Brackets, part_slots: int | None = None) -> Iterator[Cut]:
    """Yields the cuts of a phrase.

    A part is never the whole command or a single slot, and its brackets balance. If `part_slots` is
    given, a part has exactly that many slots, and its command begins and ends with a slot.
    """
    command, target = phrase
    before, token_count = slots_before(command), sum(isinstance(x, str) for x in target)
    depths = [bracket_depths(target, x.opening, x.closing) for x in brackets if x.opening in target]
    command_spans: Iterable[tuple[int, int]] = itertools.combinations(range(len(command) + 1), 2)
    if part_slots:
        positions = [i for i, symbol in enumerate(command) if isinstance(symbol, int)]
        command_spans = zip(positions, (x + 1 for x in positions[part_slots - 1 :]), strict=False)
    # The part is `command[start:stop]` with `target[left:right]`, and has the slots `first:last`.
    for start, stop in command_spans:
        first, last = before[start], before[stop]
        length = stop - start
        if length == len(command) or (length == 1 and last > first):
            continue
        if last == first and (length > _SLOTLESS_WORDS or token_count > _SLOTLESS_PHRASE_TOKENS):
            continue
        spans = _spans_around(target, first, last) if last > first else _slotless_spans(target)
        for left, right in spans:
            if all(x[left] == x[right] == min(x[left:right]) for x in depths):
                outer = _frame_target(target, left, right, first, last)
                if outer is not None:
                    inner = tuple(
                        x - first if isinstance(x, int) else x for x in target[left:right]
                    )
                    frame = Phrase((*command[:start], OPEN, *command[stop:]), outer)
                    yield Cut(frame, Phrase(command[start:stop], inner), first)


def _slotless_spans(target: Symbols) -> Iterator[tuple[int, int]]:
    """Yields the short spans of the target that contain no slot."""
    for left in range(len(target)):
        for right in range(left, min(left + _SLOTLESS_TOKENS, len(target))):
            if isinstance(target[right], int):
                break
            yield left, right + 1


def _spans_around(target: Symbols, first: int, last: int) -> Iterator[tuple[int, int]]:
    """Yields the spans of the target that contain all the slots `first:last`, and no other slot.

    Each span begins where one of those slots first occurs, or up to `_MARGIN` tokens earlier.
    """
    begin = next(i for i, x in enumerate(target) if isinstance(x, int) and first <= x < last)
    lefts = [begin]
    while lefts[-1] > max(0, begin - _MARGIN) and isinstance(target[lefts[-1] - 1], str):
        lefts.append(lefts[-1] - 1)
    seen, latest_slot = set(), begin
    for position in range(begin, len(target)):
        symbol = target[position]
        if isinstance(symbol, int):
            if not first <= symbol < last:
                return
            seen.add(symbol)
            latest_slot = position
        if len(seen) == last - first and position - latest_slot <= _MARGIN:
            yield from ((left, position + 1) for left in lefts)


def _frame_target(target: Symbols, left: int, right: int, first: int, last: int) -> Symbols | None:
    """Replaces `target[left:right]` with one new slot, and renumbers the slots after it.

    The span contains the slots `first:last`. If it has any, each later copy of the span is replaced
    too. The result is None if one of those slots also occurs outside these copies.
    """
    span, result, position = target[left:right], list[str | int](), 0
    while position < len(target):
        symbol, may_repeat = target[position], last > first and position > left
        if position == left or (may_repeat and target[position : position + len(span)] == span):
            result.append(first)
            position += len(span)
            continue
        if isinstance(symbol, int) and symbol >= first:
            if symbol < last:
                return None
            symbol += 1 - (last - first)
        result.append(symbol)
        position += 1
    return tuple(result)
