"""Time and peak memory on files of SCAN's size, and of ten times that. It takes three minutes."""

import argparse
import json
import tempfile
from pathlib import Path

from memory import measure

from compjax.data import scan

COMMANDS = {"audit": ["audit"], "meta, 500 episodes": ["meta", "--episodes=500"]}


def write(folder: Path, copies: int) -> list[str]:
    """Add-jump, with a first word that tells each copy's lines from the others'."""
    for name, half in scan.load("addprim_jump")._asdict().items():
        rows = (
            f"{f'copy{copy} ' * (len(command) > 1)}{' '.join(command)}\t{' '.join(target)}\n"
            for copy in range(copies)
            for command, target in half
        )
        (folder / name).write_text("".join(rows), "utf-8")
    return [f"--{name}={folder / name}" for name in ("train", "test")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "data-size.json"))
    out, cases = parser.parse_args().out, {}
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            files = write(Path(scratch), copies)
            cases[copies] = {name: measure([*line, *files]) for name, line in COMMANDS.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps({"format": 1, "copies": cases}, indent=1) + "\n")
    print(out.read_text())
