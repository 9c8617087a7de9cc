"""Why row D is below the paper: too short a training, or the repeats of the bare `jump`."""

import cells
import meta_repeats


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.longer("D, longer", "D", preset, times=5)._replace(seeds=3),
        meta_repeats.cell("D, no repeats", "D", preset),
    ]


if __name__ == "__main__":
    meta_repeats.write()
    cells.main(__doc__, plan, "quick")
