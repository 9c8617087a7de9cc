"""Whether the hidden penalty explains where two ablations differ from table 1 on images."""

import cells
from transfer_words import READINGS

_NO_PENALTY = READINGS["no-noise"]["no hidden penalty"]
TRIED = [
    ("overlap", "no-noise", "no hidden penalty", _NO_PENALTY),
    ("colored", "no-noise", "no hidden penalty", _NO_PENALTY),
    ("overlap", "no-auxiliary", "hidden penalty as a norm", {"hidden_l2": "norm"}),
]


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"{task}, {variant}, {name}", task, variant, preset, name.replace(" ", "-"), **settings
        )._replace(seeds=1)
        for task, variant, name, settings in TRIED
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
