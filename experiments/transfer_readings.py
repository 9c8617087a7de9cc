"""What other readings of the transfer paper score, on validation images."""

from typing import Any

import cells

_USES = ("reconstruction_l2", "hidden_l2", "inference_l2", "manifold_l2")
THROUGHOUT: dict[str, dict[str, Any]] = {
    f"{name}s throughout": dict.fromkeys(_USES, name) for name in ("mean", "sum", "norm")
}
READINGS: dict[str, dict[str, Any]] = {
    "ours": {},
    "sums in the search": {"inference_l2": "sum", "manifold_l2": "sum"},
    "means in the search": {"inference_l2": "mean"},
    "norms in the search": {"manifold_l2": "norm"},
    **THROUGHOUT,
}
ON_OVERLAP: dict[str, dict[str, Any]] = {
    "padding": {"padding": "same"},
    "centred pixels": {"center_pixels": True},
    "stride 1": {"pool_stride": 1},
}


def plan(preset: str) -> list[cells.Cell]:
    shared = {"validation": True, "eval_samples": 1_000}
    return [
        cells.transfer(
            f"{task}, {name}",
            task,
            "proposed",
            preset,
            f"reading-{name.replace(' ', '-')}",
            **shared,
            **settings,
        )._replace(seeds=1)
        for task, readings in [("overlap", READINGS | ON_OVERLAP), ("colored", READINGS)]
        for name, settings in readings.items()
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
