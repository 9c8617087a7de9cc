"""Reproduces the meta paper's table 3: accuracy for each way of choosing the support."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [cells.meta(row, row, preset) for row in "123456"]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
