"""The transfer paper's figures 4 to 7, all on overlap and from the same two runs.

They are the ideal chessboard, the transfer error rate along the search, the t-SNE of both latents,
and the recovered components.
"""

import cells


def plan(preset: str) -> list[cells.Cell]:
    variants = ("standard", "proposed")
    return [cells.transfer(f"overlap, {name}", "overlap", name, preset) for name in variants]


if __name__ == "__main__":
    cells.main(__doc__, plan)
