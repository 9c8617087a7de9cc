"""Whether other readings of the transfer paper explain where words differs from its table 1."""

import cells
from transfer_readings import THROUGHOUT

_NO_PENALTY = {"beta": 0}  # the paper introduces the noise and the hidden penalty as one device
READINGS = {
    "no-noise": THROUGHOUT
    | {
        "no hidden penalty": _NO_PENALTY,
        "no hidden penalty and means": _NO_PENALTY | THROUGHOUT["means throughout"],
    },
    "no-manifold": THROUGHOUT,
    "proposed": THROUGHOUT,
}


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"{variant}, {name}", "words", variant, preset, name.replace(" ", "-"), **settings
        )
        for variant, readings in READINGS.items()
        for name, settings in readings.items()
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
