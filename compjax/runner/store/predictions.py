"""`predictions.jsonl`, and accuracy by the groups that its items belong to."""

import json
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.output_files import atomic
from compjax.runner.store import migrations
from compjax.runner.store.formats import foreign

NAME = "predictions.jsonl"
_KEYS = {"seed", "target", "prediction", "correct"}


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
