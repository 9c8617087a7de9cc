"""Three times the episodes for align on row J, where it does not quite fit its training tasks."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [cells.longer("J", "J", preset, "align-longer", times=3, learner="align")]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
