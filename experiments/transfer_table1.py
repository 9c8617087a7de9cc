"""Reproduces the transfer paper's table 1: five variants on three tasks, seen and unseen."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(f"{task}, {variant}", task, variant, preset)
        for task in ("overlap", "words", "colored")
        for variant in ("standard", "no-noise", "no-auxiliary", "no-manifold", "proposed")
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
