"""Computes exactly how much of the test set a family's tasks can show in training.

A test line is *exposed* if some task that is not held out turns a training line into it. For
example, a task that swaps `walk` and `jump` turns `walk twice` into the test command `jump twice`.

There are far too many tasks to try each of them. Instead, each line is reduced to a *pattern*,
which keeps only the group of each word and which positions repeat a word. One line can be renamed
into another exactly when both have the same pattern. The tasks that do so differ only on words that
the line does not use, so it is easy to tell whether all of them are held out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from compjax.datasets.text.corpus import Examples
from compjax.meta.tasks.families import Family, Task, is_held_out

Ids = tuple[int, ...]
Line = tuple[Ids, Ids]  # A side that is not being compared is empty.

# Each kind of item says whether it includes the command, and whether it includes the target.
_SIDES = {"commands": (True, False), "targets": (False, True), "pairs": (True, True)}


def _distinct(examples: Examples, compared: Sequence[bool]) -> set[Line]:
    """Returns the distinct lines as tuples of ids, keeping only the sides that are compared."""
    commands, targets = (
        [
            tuple(row[:length] if is_compared else ())
            for row, length in zip(*map(np.ndarray.tolist, side), strict=True)
        ]
        for side, is_compared in zip(jax.device_get(examples), compared, strict=True)
    )
    return set(zip(commands, targets, strict=True))


def _pattern(ids: Ids, groups: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """Replaces each word by its group, and by its rank in the order of first appearance."""
    numbers: dict[int, int] = {}
    return tuple((groups[word], numbers.setdefault(word, len(numbers))) for word in ids)


def _has_free_swap(ids: Ids, groups: Sequence[int], sizes: Counter[int]) -> bool:
    """Returns whether a sequence lacks two words of one group, which a task may then swap."""
    unused = sizes - Counter(groups[word] for word in set(ids))
    return max(unused.values(), default=0) > 1


def _renaming(source: Ids, result: Ids, groups: Sequence[int]) -> np.ndarray:
    """Returns the permutation that turns `source` into `result`. There must be no free swap."""
    renamed = dict(zip(source, result, strict=True))
    words = range(len(groups))
    # A group has at most one word that `source` lacks. It becomes the word that `result` lacks.
    spare = {groups[word]: word for word in set(words) - set(result)}
    return np.array([renamed[w] if w in renamed else spare[groups[w]] for w in words], np.int32)


def _count_exposed(train: Iterable[Line], test: Iterable[Line], family: Family) -> int:
    """Counts the test lines that some task which is not held out makes from a training line."""
    groups = [np.asarray(side).tolist() for side in (family.command_groups, family.target_groups)]
    sizes = [Counter({g: n for g, n in Counter(side).items() if n > 1}) for side in groups]
    held_out = jax.jit(is_held_out)
    lines_by_pattern = defaultdict(list)
    for line in train:
        lines_by_pattern[tuple(map(_pattern, line, groups))].append(line)

    def is_exposed(line: Line) -> bool:
        if any(max(ids, default=0) >= len(side) for ids, side in zip(line, groups, strict=True)):
            return False  # The line has a word that training lacks.
        sources = lines_by_pattern.get(tuple(map(_pattern, line, groups)), [])
        # If two tasks differ only by one swap on one side, at most one of them is held out.
        if sources and any(map(_has_free_swap, line, groups, sizes)):
            return True
        tasks = (Task._make(map(_renaming, source, line, groups)) for source in sources)
        return not all(held_out(task, family) for task in tasks)

    return sum(map(is_exposed, test))


def exposure(train: Examples, test: Examples, family: Family) -> dict[str, float]:
    """Returns the percentages of distinct test commands, targets and pairs that tasks can show.

    A test item counts if some task that is not held out turns a training line into it. The result
    is exact, and is computed on the host.

    Args:
        train: The training lines, which the tasks rename.
        test: The test lines to look for.
        family: The tasks, from `make_family`.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a a", "X X"), ("b", "Y")], [("b b", "Y Y")])
        >>> meta.exposure(corpus.train, corpus.test, meta.make_family(corpus, [["a", "b"]], []))
        {'commands': 100.0, 'targets': 0.0, 'pairs': 0.0}
    """
    percentages = {}
    for name, compared in _SIDES.items():
        lines = _distinct(test, compared)
        exposed = _count_exposed(_distinct(train, compared), lines, family)
        percentages[name] = 100 * exposed / len(lines)
    return percentages
