"""All that older files need to open as today's do. Nothing else in the package knows their past."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compjax.runner.files import read_json

if TYPE_CHECKING:
    from compjax.runner.job import Job

# For each setting that a stored config may lack, the value that its run was made with.
_IMPLIED_SETTINGS: dict[str, dict[str, Any]] = {
    "meta": {
        "role_size": 16,
        "role_penalty": 0.1,
        "fit_steps": 2,
        "fit_rate": 30.0,
        "mismatched_support": False,
    },
    "transfer": {
        "seen": "paper",
        "schedule": "constant",
        "all_combinations": False,
        "recombine": None,
        "separator_width": 256,
        "code_size": 16,
        "code_penalty": 1.5,
        "real_share": 0.2,
    },
}
_REPLAYED_STEPS = 10
_REPLAY_TOLERANCE = 2e-3  # another processor's rounding, over those steps


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, with every setting of today's."""
    return _IMPLIED_SETTINGS.get(stored["method"], {}) | dict(stored)


def has_same_parts(job: "Job", stored: Mapping[str, Any], folder: Path) -> bool:
    """Whether a manifest or a result was made with the job's parts.

    Version 0.1 hashed our own code with the parts, so its hashes match no later version's. There,
    the parts must have the same descriptions, and must repeat the start of a stored learning curve.
    """
    fingerprint = stored.get("environment", stored).get("fingerprint")
    if not re.fullmatch("[0-9a-f]{64}", fingerprint or ""):
        return fingerprint == job.fingerprint
    return stored["parts"] == job.parts and _repeats_curve(job, folder)


def _repeats_curve(job: "Job", folder: Path) -> bool:
    import jax
    import numpy as np

    from compjax.keys import seed_key
    from compjax.runner import curves

    edges = curves.edges(job.steps)
    for seed, steps, losses in _stored_losses(folder, np.diff(edges), job.steps):
        points = min(np.searchsorted(edges, _REPLAYED_STEPS), np.count_nonzero(edges <= steps) - 1)
        if points:
            experiment, count = jax.device_put(job.experiment), int(edges[points])
            _, replayed = experiment.advance(experiment.init(seed_key(seed)), count)
            means = np.add.reduceat(np.asarray(replayed["loss"]), edges[:points])
            means /= np.diff(edges)[:points]
            expected = np.array(losses[:points], float)
            return np.allclose(means, expected, _REPLAY_TOLERANCE, 1e-6, equal_nan=True)
    return True  # nothing has been trained that could be mixed up


def _stored_losses(folder: Path, sizes: Any, steps: int) -> Any:
    """Seeds with the steps that each has reached, and their curves of the loss."""
    from compjax.runner.files import read_arrays

    for seed, stored in (read_json(folder / "curves.json") or {}).get("seeds", {}).items():
        if stored:
            yield int(seed), steps, stored["loss"]
    for path in sorted(folder.glob("checkpoint/seed-*/step-*.npz")):
        arrays = read_arrays(path)
        yield int(arrays["key"][1]), int(arrays["step"]), arrays["curves/loss"] / sizes
