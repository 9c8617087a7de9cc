"""Reproduces the meta paper's table 2: accuracy for each choice of the words to permute."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [cells.meta(row, row, preset) for row in "ABCDEFGHIJK"]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
