"""Which interpretation of the transfer paper comes closest to its table 1?

Four of the method's loss terms use an "L2", which may mean the Euclidean norm, the sum of squares
or the mean of squares. A *reading* is one such choice for each of the four terms.
"""

from typing import Any

import cells

_USES = ("reconstruction_l2", "hidden_l2", "inference_l2", "manifold_l2")
READINGS: dict[str, dict[str, Any]] = {
    name: dict(zip(_USES, forms.split(), strict=True))
    for name, forms in {
        "mixed": "norm mean norm mean",
        "sums in the search": "norm mean sum sum",
        "means in the search": "norm mean mean mean",
        "norms in the search": "norm mean norm norm",
        "means throughout": "mean mean mean mean",
        "sums throughout": "sum sum sum sum",
        "norms throughout": "norm norm norm norm",
    }.items()
}


def on_validation(preset: str) -> list[cells.Cell]:
    """Runs `proposed` under each reading of L2, on validation images and on other words.

    On the task words, the readings of `proposed` are too close to tell apart, so `no-manifold` is
    run there too.
    """
    return [
        cells.transfer(
            f"{task}, {variant}, {name}",
            task,
            variant,
            preset,
            f"reading-{name.replace(' ', '-')}",
            validation=True,
            eval_samples=1_000,
            **settings,
        )._replace(seeds=5 if task == "words" else 1)
        for task in ("overlap", "words", "colored")
        for variant in (["proposed", "no-manifold"] if task == "words" else ["proposed"])
        for name, settings in READINGS.items()
    ]


def noise(preset: str) -> list[cells.Cell]:
    """Runs `no-noise` without the penalty on latents, which the paper introduces with the noise."""
    return [
        cells.transfer(
            task, task, "no-noise", preset, "no-hidden-penalty", beta=0, **reading
        )._replace(seeds=5 if task == "words" else 1)
        for task, reading in [("overlap", {}), ("words", {}), ("colored", READINGS["mixed"])]
    ]


def colored_mixed(preset: str) -> list[cells.Cell]:
    """Runs `no-noise` and `no-manifold` on the task colored, under the reading `mixed`."""
    return [
        cells.transfer(
            f"colored, {variant}, mixed", "colored", variant, preset, "mixed", **READINGS["mixed"]
        )
        for variant in ("no-noise", "no-manifold")
    ]
