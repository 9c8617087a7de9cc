"""How much of the test set do the permutations reveal, and how does that affect accuracy?"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cells

import compjax
from compjax.meta.audit import audit as audit_family
from compjax.runner.store.formats import write_json


def hold_out(preset: str) -> list[cells.Cell]:
    """Runs table 2's rows A to H under two rules for the tasks that training never draws.

    The default, `meaning`, holds out every task that keeps all the words' true meanings. `identity`
    holds out only the task that permutes nothing.
    """
    planned = []
    for row in "ABCDEFGH":
        # Rows C and D permute only one side, so the two rules hold out the same task.
        if row in "CD":
            planned.append(cells.meta(f"{row}, either", row, preset))
        else:
            planned.append(cells.meta(f"{row}, meaning", row, preset))
            planned.append(
                cells.meta(f"{row}, identity", row, preset, "identity", hold_out="identity")
            )
    return planned


def audit(arguments: Sequence[str]) -> None:
    """Computes how much of the test set each row of table 2 can reveal, in under a minute."""
    parser = argparse.ArgumentParser(description=audit.__doc__)
    parser.add_argument("--results", type=Path, default=cells.RESULTS)
    path = parser.parse_args(arguments).results / "audit.json"
    found = {
        hold_out: {
            row: audit_family(compjax.meta_config(row=row, hold_out=hold_out))
            for row in "ABCDEFGHIJK"
        }
        for hold_out in ("meaning", "identity")
    }
    write_json(path, found)
    print(path.read_text())
