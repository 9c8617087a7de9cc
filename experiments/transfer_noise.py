"""Whether the hidden penalty explains where `no-noise` differs from table 1 on overlap."""

import cells
from transfer_words import READINGS


def plan(preset: str) -> list[cells.Cell]:
    settings = READINGS["no-noise"]["no hidden penalty"]
    title = "overlap, no-noise, no hidden penalty"
    cell = cells.transfer(title, "overlap", "no-noise", preset, "no-hidden-penalty", **settings)
    return [cell._replace(seeds=1)]


if __name__ == "__main__":
    cells.main(__doc__, plan)
