"""Reads and merges `predictions.jsonl`, which has one line for each seed and test item."""

import json
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.output_files import atomic
from compjax.runner.store import migrations
from compjax.runner.store.formats import unrecognized_error

NAME = "predictions.jsonl"
_KEYS = {"seed", "target", "prediction", "correct"}


def _parsed(path: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Yields each row of a file with its raw line, or nothing if the file does not exist."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                raise unrecognized_error(path) from None
            if not (isinstance(row, dict) and row.keys() >= _KEYS):
                raise unrecognized_error(path)
            yield row, line


def check(folder: Path, seeds: Collection[int]) -> None:
    """Refuses a predictions file in `folder`, unless all its rows belong to these seeds."""
    if any(row["seed"] not in seeds for row, _ in _parsed(folder / NAME)):
        raise unrecognized_error(folder / NAME)


def merge(folder: Path, seed_files: Mapping[int, Path]) -> None:
    """Moves the lines of each seed's file into the run's file, replacing that seed's old lines."""
    if not seed_files:
        return
    with atomic(folder / NAME) as file:
        file.writelines(
            line for row, line in _parsed(folder / NAME) if row["seed"] not in seed_files
        )
        for path in seed_files.values():
            with path.open("rb") as seed_file:
                shutil.copyfileobj(seed_file, file)
    for path in seed_files.values():
        path.unlink()


def rows(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields a run's predictions in the current format, or nothing if it has stored none."""
    return migrations.predictions(row for row, _ in _parsed(folder / NAME))


def read_predictions(run_dir: str | Path) -> list[dict[str, Any]]:
    """Returns a run's predictions, with one row for each seed and test item.

    The list is ready for `pandas.DataFrame`. A row has the keys `seed`, `id`, `input` (or `index`),
    `target`, `prediction` and `correct`, and `case` if the test set has cases. An `id` names the
    same item in every seed and every run.

    Args:
        run_dir: The folder of a finished run.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> sorted(compjax.read_predictions("runs/words")[0])
        ['correct', 'id', 'index', 'prediction', 'seed', 'target']
    """
    folder = Path(run_dir).expanduser()
    if not (folder / NAME).exists():
        raise InputError(f"{run_dir} holds no {NAME}. `compjax evaluate --out DIR` writes one.")
    return list(rows(folder))
