"""How much of the test set a family's tasks can make from the training lines. Exact, on the host.

Tasks are never enumerated. Two lines are renamings of each other exactly when they have the same
pattern, and the tasks that turn one into the other differ only in the words that neither uses.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from compjax.datasets.text.corpus import Examples
from compjax.meta.tasks.families import Family, Task, is_held_out

Ids = tuple[int, ...]
Line = tuple[Ids, Ids]  # a side that is not being compared is empty

_SIDES = {"commands": (True, False), "targets": (False, True), "pairs": (True, True)}


def _distinct(examples: Examples, compared: Sequence[bool]) -> set[Line]:
    commands, targets = (
        [
            tuple(row[:length] if kept else ())
            for row, length in zip(*map(np.ndarray.tolist, side), strict=True)
        ]
        for side, kept in zip(jax.device_get(examples), compared, strict=True)
    )
    return set(zip(commands, targets, strict=True))


def _pattern(ids: Ids, groups: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """Each word's group, and its number in the order of first appearance."""
    numbers: dict[int, int] = {}
    return tuple((groups[word], numbers.setdefault(word, len(numbers))) for word in ids)


def _has_choice(ids: Ids, groups: Sequence[int], sizes: Counter[int]) -> bool:
    """Whether two words of one group are unused, and so free to trade places."""
    unused = sizes - Counter(groups[word] for word in set(ids))
    return max(unused.values(), default=0) > 1


def _renaming(source: Ids, result: Ids, groups: Sequence[int]) -> np.ndarray:
    """The only permutation that turns `source` into `result`, where there is no choice."""
    every, named = set(range(len(groups))), dict(zip(source, result, strict=True))
    spare = {groups[word]: word for word in every - set(result)}
    return np.array([named[w] if w in named else spare[groups[w]] for w in sorted(every)], np.int32)


def _count_exposed(train: Iterable[Line], test: Iterable[Line], family: Family) -> int:
    groups = [np.asarray(side).tolist() for side in family[:2]]
    sizes = [Counter({g: n for g, n in Counter(side).items() if n > 1}) for side in groups]
    held_out = jax.jit(is_held_out)
    alike = defaultdict(list)
    for line in train:
        alike[tuple(map(_pattern, line, groups))].append(line)

    def is_exposed(line: Line) -> bool:
        if any(max(ids, default=0) >= len(side) for ids, side in zip(line, groups, strict=True)):
            return False  # it has a word that training lacks
        sources = alike.get(tuple(map(_pattern, line, groups)), [])
        # Of two tasks that differ by a swap on one side alone, at most one is held out.
        if sources and any(map(_has_choice, line, groups, sizes)):
            return True
        tasks = (Task._make(map(_renaming, source, line, groups)) for source in sources)
        return not all(held_out(task, family) for task in tasks)

    return sum(map(is_exposed, test))


def exposure(train: Examples, test: Examples, family: Family) -> dict[str, float]:
    """The percentage of distinct test commands, targets and pairs that some training task makes.

    It is exact, and runs on the host.

    Args:
        train: The lines that tasks rename.
        test: The lines to look for.
        family: From `make_family`.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a a", "X X"), ("b", "Y")], [("b b", "Y Y")])
        >>> meta.exposure(corpus.train, corpus.test, meta.make_family(corpus, [["a", "b"]], []))
        {'commands': 100.0, 'targets': 0.0, 'pairs': 0.0}
    """
    shares = {}
    for name, compared in _SIDES.items():
        lines = _distinct(test, compared)
        shares[name] = 100 * _count_exposed(_distinct(train, compared), lines, family) / len(lines)
    return shares
