"""The transfer paper's figure 8: accuracy on overlap by the memory's size."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"M = {size}",
            "overlap",
            "proposed",
            preset,
            f"memory-{size}" * (size != 500),
            memory_size=size,
        )
        for size in (100, 300, 500, 700, 900)
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
