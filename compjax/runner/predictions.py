"""`predictions.jsonl`, and accuracy by the groups that its items belong to."""

import collections
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from compjax.errors import InputError
from compjax.runner import migrations
from compjax.runner.files import atomic, foreign

NAME = "predictions.jsonl"
_KEYS = {"seed", "target", "prediction", "correct"}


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


def _parsed(path: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                raise foreign(path) from None
            if not (isinstance(row, dict) and row.keys() >= _KEYS):
                raise foreign(path)
            yield row, line


def check(folder: Path, seeds: Collection[int]) -> None:
    """Refuses a file that a run would replace, unless it holds predictions of these seeds."""
    if any(row["seed"] not in seeds for row, _ in _parsed(folder / NAME)):
        raise foreign(folder / NAME)


def merge(folder: Path, parts: Mapping[int, Path]) -> None:
    """Adds seeds' own files to the run's, in the place of any earlier lines of theirs."""
    if not parts:
        return
    with atomic(folder / NAME) as file:
        file.writelines(line for row, line in _parsed(folder / NAME) if row["seed"] not in parts)
        for path in parts.values():
            with path.open("rb") as part:
                shutil.copyfileobj(part, file)
    for path in parts.values():
        path.unlink()


def rows(folder: Path) -> Iterator[dict[str, Any]]:
    return migrations.predictions(row for row, _ in _parsed(folder / NAME))


def read_predictions(run_dir: str | Path) -> list[dict[str, Any]]:
    """One row for each seed and test item, ready for `pandas.DataFrame`.

    A row has `seed`, `id`, `input` (or `index`), `target`, `prediction`, `correct` and any `case`.
    An `id` means the same item in every seed and run.

    Args:
        run_dir: The `out` of a finished run.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> sorted(compjax.read_predictions("runs/words")[0])
        ['correct', 'id', 'index', 'prediction', 'seed', 'target']
    """
    if not Path(run_dir, NAME).exists():
        raise InputError(f"{run_dir} holds no {NAME}. `compjax evaluate --out DIR` writes one.")
    return list(rows(Path(run_dir)))
