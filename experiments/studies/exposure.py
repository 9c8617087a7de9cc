"""How much of the test set does a family show in training, and what does that do to accuracy?"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cells

import compjax
from compjax.cli import inspection
from compjax.runner.store.formats import write_json


def hold_out(preset: str) -> list[cells.Cell]:
    """Table 2's rows A to H, with only the identity task held out, beside our default."""
    planned = []
    for row in "ABCDEFGH":
        # Where one side is never permuted, only the identity keeps every meaning.
        if row in "CD":
            planned.append(cells.meta(f"{row}, either", row, preset))
        else:
            planned.append(cells.meta(f"{row}, meaning", row, preset))
            planned.append(
                cells.meta(f"{row}, identity", row, preset, "identity", hold_out="identity")
            )
    return planned


def audit(arguments: Sequence[str]) -> None:
    """What each family of table 2 can show of the test set, exactly. It takes under a minute."""
    parser = argparse.ArgumentParser(description=audit.__doc__)
    parser.add_argument("--results", type=Path, default=cells.RESULTS)
    path = parser.parse_args(arguments).results / "audit.json"
    found = {
        hold_out: {
            row: inspection.audit(compjax.meta_config(row=row, hold_out=hold_out))
            for row in "ABCDEFGHIJK"
        }
        for hold_out in ("meaning", "identity")
    }
    write_json(path, found)
    print(path.read_text())
