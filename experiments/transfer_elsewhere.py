"""`recombine`, unchanged, beside the paper's method on data that played no part in its design.

It needs Debian's dataset-fashion-mnist, and `examples/additive_data.py` run in the current folder.
"""

from typing import Any

import cells

SETTINGS: dict[str, dict[str, Any]] = {
    "fashion": {"task": "overlap", "images": "/usr/share/datasets/fashion-mnist"},
    "band": {"task": "overlap", "seen": "band"},
    "spectra": {"task": None, "data": "spectra.npz"},
    "strokes": {"task": None, "data": "strokes.npz"},
}


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"{name}, {variant}",
            variant=variant,
            preset=preset,
            suffix=name,
            eval_samples=500,
            **settings,
        )._replace(seeds=3)
        for name, settings in SETTINGS.items()
        for variant in ("standard", "proposed", "recombine")
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
