"""Lake's ablations again, on add-jump without its repeated lines.

A tenth of the training lines is the bare `jump`, so most supports hold it. Lake's program draws
from all of SCAN, where it is one line. The split is written to runs/no-repeats/.
"""

from pathlib import Path
from typing import Any

import cells
from meta_ablations import ABLATIONS

from compjax.data import scan
from compjax.data.pairs import scan_line

FILES = {half: Path("runs/no-repeats", f"{half}.txt") for half in ("train", "test")}


def write() -> None:
    for half, pairs in scan.load("addprim_jump")._asdict().items():
        lines = dict.fromkeys(scan_line(*map(" ".join, pair)) for pair in pairs)
        FILES[half].parent.mkdir(parents=True, exist_ok=True)
        FILES[half].write_text("".join(lines), "utf-8")


def cell(title: str, row: str, preset: str, suffix: str = "", **settings: Any) -> cells.Cell:
    """A row on the split that `write` makes."""
    files = {half: path.as_posix() for half, path in FILES.items()}
    return cells.meta(title, row, preset, f"no-repeats-{suffix or 'whole'}", **files, **settings)


def plan(preset: str) -> list[cells.Cell]:
    return [
        cell(title, "A", preset, suffix, **settings)
        for title, (suffix, settings) in ABLATIONS.items()
    ]


if __name__ == "__main__":
    write()
    cells.main(__doc__, plan, "quick")
