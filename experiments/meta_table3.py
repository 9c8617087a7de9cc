"""The meta paper's table 3: accuracy by the kind of support."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [cells.meta(row, row, preset) for row in "123456"]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
