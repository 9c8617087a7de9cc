"""Generates SCAN's commands and its rule-based splits from the grammar of Lake and Baroni 2018.

This module only makes data. A learner must not import it, because it holds the right answers.
"""

import functools
import itertools
from collections.abc import Callable

from compjax.datasets.text.pairs import Pair, Split

VERBS = {"walk": "I_WALK", "look": "I_LOOK", "run": "I_RUN", "jump": "I_JUMP"}
TURNS = {"left": "I_TURN_LEFT", "right": "I_TURN_RIGHT"}


def _phrases() -> list[Pair]:
    """Returns the commands that contain neither `and` nor `after`, with their actions."""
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
    """Returns all 20,910 commands with their actions, sorted."""
    pairs = _phrases()
    for (first, first_acts), (second, second_acts) in itertools.product(pairs, repeat=2):
        pairs.append(((*first, "and", *second), first_acts + second_acts))
        pairs.append(((*first, "after", *second), second_acts + first_acts))
    return tuple(sorted(pairs))


def _contains(pair: Pair, *phrases: str) -> bool:
    """Returns whether the pair's command contains any of the phrases."""
    command = " ".join(pair[0])
    return any(phrase in command for phrase in phrases)


def _add_primitive(primitive: str) -> Split:
    """Tests every command that combines the primitive, such as `jump`, with other words.

    Training has the primitive only by itself, repeated so that it makes up a tenth of the pairs.
    """
    alone = next(pair for pair in commands() if pair[0] == tuple(primitive.split()))
    others = [pair for pair in commands() if not _contains(pair, primitive)]
    test = [pair for pair in commands() if _contains(pair, primitive) and pair != alone]
    return Split(sorted(others + [alone] * (len(others) // 9)), test)


def _length() -> Split:
    """Tests the commands that have more than 22 actions."""
    short = [pair for pair in commands() if len(pair[1]) <= 22]
    return Split(short, [pair for pair in commands() if len(pair[1]) > 22])


def _template(template: str, tested_verbs: str, dropped_verbs: str = "turn") -> Split:
    """Tests the commands in which a tested verb precedes the template, such as `around right`.

    Commands in which a dropped verb precedes the template are left out of both sets.
    """
    tested = [f"{verb} {template}" for verb in tested_verbs.split()]
    dropped = [f"{verb} {template}" for verb in dropped_verbs.split()]
    kept = [pair for pair in commands() if not _contains(pair, *dropped)]
    train = [pair for pair in kept if not _contains(pair, *tested)]
    return Split(train, [pair for pair in kept if _contains(pair, *tested)])


def _filler(dropped_verbs: str) -> Split:
    """Tests `jump around right`, after training on `around right` with the verbs not dropped.

    The four filler splits share one test set.
    """
    train = _template("around right", "jump", dropped_verbs).train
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
