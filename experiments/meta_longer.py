"""Three times the episodes for align on row J, where it does not quite fit its training tasks."""

import cells

import compjax


def plan(preset: str) -> list[cells.Cell]:
    usual = compjax.meta_config(row="J", preset=preset, learner="align").episodes
    return [cells.meta("J", "J", preset, "align-longer", learner="align", episodes=3 * usual)]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
