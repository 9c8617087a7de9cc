"""What each piece of `recombine` adds, on overlap."""

from typing import Any

import cells

ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no codes": {"code_size": 0},
    "no code penalty": {"code_penalty": 0},
    "no real samples": {"real_share": 0},
    "only real samples": {"real_share": 1},
}


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            name,
            "overlap",
            "recombine",
            preset,
            name.replace(" ", "-"),
            eval_samples=2_000,
            **settings,
        )._replace(seeds=3)
        for name, settings in ABLATIONS.items()
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
