"""How far does training on recombined samples go, and what does it rest on?"""

from typing import Any

import cells


def three_tasks(preset: str) -> list[cells.Cell]:
    """Training on recombined samples, and its ceiling, on the transfer paper's three tasks."""
    return [
        cells.transfer(f"{task}, {variant}", task, variant, preset)
        for task in ("overlap", "words", "colored")
        for variant in ("recombine", "ceiling")
    ]


ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no codes": {"code_size": 0},
    "no code penalty": {"code_penalty": 0},
    "no real samples": {"real_share": 0},
    "only real samples": {"real_share": 1},
}


def ablations(preset: str) -> list[cells.Cell]:
    """What each piece of `recombine` adds, on overlap."""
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


OTHER_DATA: dict[str, dict[str, Any]] = {
    "fashion": {"task": "overlap", "images": "/usr/share/datasets/fashion-mnist"},
    "band": {"task": "overlap", "seen": "band"},
    "spectra": {"task": None, "data": "spectra.npz"},
    "strokes": {"task": None, "data": "strokes.npz"},
}


def elsewhere(preset: str) -> list[cells.Cell]:
    """`recombine`, unchanged, beside the paper's method on data that played no part in its design.

    It needs Debian's dataset-fashion-mnist, and `examples/additive_data.py` run in this folder.
    """
    return [
        cells.transfer(
            f"{name}, {variant}",
            variant=variant,
            preset=preset,
            suffix=name,
            eval_samples=500,
            **settings,
        )._replace(seeds=3)
        for name, settings in OTHER_DATA.items()
        for variant in ("standard", "proposed", "recombine")
    ]
