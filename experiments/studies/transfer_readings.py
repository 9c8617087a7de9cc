"""Do other readings of the transfer paper explain where we differ from its table 1?"""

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


def on_validation(preset: str) -> list[cells.Cell]:
    """What other readings of the transfer paper score, on validation images."""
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


_NO_PENALTY = {"beta": 0}  # the paper introduces the noise and the hidden penalty as one device
ON_WORDS = {
    "no-noise": THROUGHOUT
    | {
        "no hidden penalty": _NO_PENALTY,
        "no hidden penalty and means": _NO_PENALTY | THROUGHOUT["means throughout"],
    },
    "no-manifold": THROUGHOUT,
    "proposed": THROUGHOUT,
}


def words(preset: str) -> list[cells.Cell]:
    """Whether other readings of the transfer paper explain where words differs from its table 1."""
    return [
        cells.transfer(
            f"{variant}, {name}", "words", variant, preset, name.replace(" ", "-"), **settings
        )
        for variant, readings in ON_WORDS.items()
        for name, settings in readings.items()
    ]


TRIED: list[tuple[str, str, str, dict[str, Any]]] = [
    ("overlap", "no-noise", "no hidden penalty", _NO_PENALTY),
    ("colored", "no-noise", "no hidden penalty", _NO_PENALTY),
    ("overlap", "no-auxiliary", "hidden penalty as a norm", {"hidden_l2": "norm"}),
]


def noise(preset: str) -> list[cells.Cell]:
    """Whether the hidden penalty explains where two ablations differ from table 1 on images."""
    return [
        cells.transfer(
            f"{task}, {variant}, {name}", task, variant, preset, name.replace(" ", "-"), **settings
        )._replace(seeds=1)
        for task, variant, name, settings in TRIED
    ]


def manifold(preset: str) -> list[cells.Cell]:
    """Whether the search's reading of L2 explains where colored differs from table 1.

    These cells share their training with that table's. `proposed` takes the reading that is best on
    validation images, in the study `readings`.
    """
    return [
        cells.transfer(
            f"{variant}, {name}s in the search",
            "colored",
            variant,
            preset,
            f"{name}s-in-the-search",
            **dict.fromkeys(uses, name),
        )._replace(seeds=seeds)
        for variant, name, uses, seeds in [
            ("proposed", "sum", ["inference_l2", "manifold_l2"], 5),
            ("no-manifold", "sum", ["inference_l2"], 1),
            ("no-manifold", "mean", ["inference_l2"], 1),
        ]
    ]
