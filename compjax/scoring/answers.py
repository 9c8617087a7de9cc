"""Judged answers, and the accuracy in each group that their test items belong to."""

import collections
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from compjax.scoring import metrics
from compjax.scoring.test_sets import BY_TOKENIZATION


class Answer(NamedTuple):
    """One test item."""

    row: dict[str, Any]  # its line, but for the seed
    verdicts: Iterable[tuple[str, str | int, bool]]  # a kind of group, its group, and whether right
    marks: Mapping[str, bool] = {}  # such as `empty_answers`; the analysis has the share of each


Tallies = dict[str, dict[str, tuple[int, int]]]
"""By a name such as `by_case` and then by group, the items that are right, and all."""


def collect(seed: int, answers: Iterable[Answer]) -> tuple[bytes, Tallies, dict[str, float]]:
    """Returns one seed's lines, their tallies, and the percentage of them that has each mark."""
    lines = []
    counts: dict[str, dict[Any, list[int]]] = collections.defaultdict(dict)
    marked: collections.Counter[str] = collections.Counter()
    for row, verdicts, marks in answers:
        lines.append(json.dumps({"seed": seed, **row}).encode() + b"\n")
        marked.update({name: int(has_mark) for name, has_mark in marks.items()})
        for kind, group, right in verdicts:
            count = counts[f"by_{kind}"].setdefault(group, [0, 0])
            count[0] += right
            count[1] += 1
    tallies = {
        name: {str(group): (right, total) for group, (right, total) in sorted(groups.items())}
        for name, groups in counts.items()
    }
    return b"".join(lines), tallies, {name: 100 * n / len(lines) for name, n in marked.items()}


EMPTY = "empty_answers"
_ACCEPTED = "wrong_but_accepted_by_"
_JOINED = re.compile(r"\bAND\b|;")


# For each lenient metric, what a target must hold for that metric to be worth asking.
_LENIENT = {"recogs": _JOINED, "slog": _JOINED, "conjuncts": re.compile(r"(?i)\band\b|[;&^∧({]")}


def marker(metric: str, ignores: Sequence[str]) -> Callable[[str, str, bool], dict[str, bool]]:
    """Returns a function from a prediction, its target and its verdict to the answer's marks."""
    own = metrics.find(metric)

    def marks(prediction: str, target: str, is_right: bool) -> dict[str, bool]:
        found = {EMPTY: not prediction}
        if ignores:
            found[BY_TOKENIZATION] = is_right and not own(prediction, target)
        for name, notation in _LENIENT.items():
            if name != metric and notation.search(target):
                found[_ACCEPTED + name] = not is_right and metrics.METRICS[name](prediction, target)
        return found

    return marks


def remarks(ignores: Sequence[str], counts: Mapping[str, list[int]]) -> Iterator[str]:
    """Words the counts of marks as notes, with one number for each seed."""
    for name, per_seed in counts.items():
        if not any(per_seed):
            continue
        numbers = ", ".join(f"{count:,}" for count in per_seed)
        if name == EMPTY:
            yield f"Test answers that were given up or left empty, and count as wrong: {numbers}."
        elif name == BY_TOKENIZATION:
            what = " and ".join(ignores)
            yield f"Test answers that are right only when ignoring {what}: {numbers}."
        elif name.startswith(_ACCEPTED):
            other = name.removeprefix(_ACCEPTED)
            yield f"Wrong test answers that --metric {other} would accept: {numbers}."
