"""Reproduces the transfer paper's figures 4 to 7, from two runs on the task overlap.

The figures show the chessboard of seen and unseen pairs of labels, the transfer error rate during
the search, a t-SNE plot of both latents, and the components that the decoder recovers.
"""

import cells


def plan(preset: str) -> list[cells.Cell]:
    variants = ("standard", "proposed")
    return [cells.transfer(f"overlap, {name}", "overlap", name, preset) for name in variants]


if __name__ == "__main__":
    cells.main(__doc__, plan)
