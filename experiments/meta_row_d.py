"""Why row D is below the paper: too short a training, or the repeats of the bare `jump`."""

import cells
import meta_repeats

import compjax


def plan(preset: str) -> list[cells.Cell]:
    longer = 5 * compjax.meta_config(row="D", preset=preset).episodes
    return [
        cells.meta("D, longer", "D", preset, "longer", episodes=longer)._replace(seeds=3),
        meta_repeats.cell("D, no repeats", "D", preset),
    ]


if __name__ == "__main__":
    meta_repeats.write()
    cells.main(__doc__, plan, "quick")
