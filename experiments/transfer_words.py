"""Whether another reading of L2 explains where words differs from the transfer paper's table 1."""

import cells
from transfer_readings import THROUGHOUT


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"{variant}, {name}", "words", variant, preset, name.replace(" ", "-"), **settings
        )
        for variant in ("no-noise", "no-manifold", "proposed")
        for name, settings in THROUGHOUT.items()
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
