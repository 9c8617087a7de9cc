"""SCAN's commands and its rule-based splits, generated from the grammar of Lake and Baroni 2018.

This makes data. No learner may import it.
"""

import functools
import itertools
from collections.abc import Callable

from compjax.datasets.text.pairs import Pair, Split

VERBS = {"walk": "I_WALK", "look": "I_LOOK", "run": "I_RUN", "jump": "I_JUMP"}
TURNS = {"left": "I_TURN_LEFT", "right": "I_TURN_RIGHT"}


def _phrases() -> list[Pair]:
    phrases: list[Pair] = [((verb,), (action,)) for verb, action in VERBS.items()]
    for verb, (side, turn) in itertools.product([*VERBS, "turn"], TURNS.items()):
        act = (VERBS[verb],) if verb in VERBS else ()
        phrases += [
            ((verb, side), (turn, *act)),
            ((verb, "opposite", side), (turn, turn, *act)),
            ((verb, "around", side), (turn, *act) * 4),
        ]
    repeats = [((), 1), (("twice",), 2), (("thrice",), 3)]
    return [(words + suffix, acts * n) for words, acts in phrases for suffix, n in repeats]


@functools.cache
def commands() -> tuple[Pair, ...]:
    """All 20,910 commands with their actions, sorted."""
    pairs = _phrases()
    for (first, first_acts), (second, second_acts) in itertools.product(pairs, repeat=2):
        pairs.append(((*first, "and", *second), first_acts + second_acts))
        pairs.append(((*first, "after", *second), second_acts + first_acts))
    return tuple(sorted(pairs))


def _says(pair: Pair, *phrases: str) -> bool:
    command = " ".join(pair[0])
    return any(phrase in command for phrase in phrases)


def _add_primitive(primitive: str) -> Split:
    """Training has the primitive only on its own, repeated to make up a tenth of the lines."""
    alone = next(pair for pair in commands() if pair[0] == tuple(primitive.split()))
    others = [pair for pair in commands() if not _says(pair, primitive)]
    test = [pair for pair in commands() if _says(pair, primitive) and pair != alone]
    return Split(sorted(others + [alone] * (len(others) // 9)), test)


def _length() -> Split:
    short = [pair for pair in commands() if len(pair[1]) <= 22]
    return Split(short, [pair for pair in commands() if len(pair[1]) > 22])


def _template(template: str, tested: str, dropped: str = "turn") -> Split:
    """Commands with a `dropped` verb in the template stand in neither half."""
    tests, drops = ([f"{verb} {template}" for verb in verbs.split()] for verbs in (tested, dropped))
    kept = [pair for pair in commands() if not _says(pair, *drops)]
    train = [pair for pair in kept if not _says(pair, *tests)]
    return Split(train, [pair for pair in kept if _says(pair, *tests)])


def _filler(dropped: str) -> Split:
    """All four share one test set, and differ in the verbs that training shows in the template."""
    train = _template("around right", "jump", dropped).train
    return Split(train, _template("around right", "jump").test)


SPLITS: dict[str, Callable[[], Split]] = {
    "addprim_jump": lambda: _add_primitive("jump"),
    "addprim_turn_left": lambda: _add_primitive("turn left"),
    "length": _length,
    "template_around_right": lambda: _template("around right", " ".join(VERBS)),
    "template_opposite_right": lambda: _template("opposite right", " ".join(VERBS)),
    "template_right": lambda: _template("right", " ".join(VERBS)),
    "template_jump_around_right": lambda: _template("around right", "jump"),
    "filler_num0": lambda: _filler("turn run walk look"),
    "filler_num1": lambda: _filler("turn run walk"),
    "filler_num2": lambda: _filler("turn run"),
    "filler_num3": lambda: _filler("turn"),
}
