"""Reproduces the transfer paper's figure 8: accuracy on overlap against the memory's size."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    """Plans one seed for each size. All sizes share a training, so only the memory differs."""
    return [
        cells.transfer(
            f"M = {size}", "overlap", "proposed", preset, f"memory-{size}", memory_size=size
        )._replace(seeds=1)
        for size in (100, 300, 500, 700, 900)
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
