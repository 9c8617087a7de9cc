"""Training on recombined samples, and its ceiling, on the transfer paper's three tasks."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(f"{task}, {variant}", task, variant, preset)
        for task in ("overlap", "words", "colored")
        for variant in ("recombine", "ceiling")
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
