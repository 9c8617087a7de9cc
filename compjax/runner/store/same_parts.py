"""Decides whether the user's parts are the same as those that a stored run was made with.

Usually the hashes from `interface/part_hashes.py` decide. But those hashes also change with the
library versions and the backend. In that case, the parts count as the same if they have the same
descriptions, and if training with them reproduces the start of a stored loss curve.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from compjax.interface.job import Job
from compjax.interface.part_hashes import changed_parts, parse_fingerprint
from compjax.keys import seed_key
from compjax.runner.store import curves
from compjax.runner.store.formats import read_arrays, read_json

_REPLAYED_STEPS = 10
_REPLAY_TOLERANCE = 2e-3  # relative; it allows for the rounding of another processor


def are_same(job: Job, stored: Mapping[str, Any], folder: Path, names: Collection[str]) -> bool:
    """Returns whether a job and a stored run agree in the parts that `names` lists.

    `stored` is the manifest or the result of the run in `folder`.
    """
    given = job.parts.keys() & names
    if stored["parts"].keys() & names != given:
        return False
    fingerprint = stored.get("environment", stored)["fingerprint"]
    changed = changed_parts(
        parse_fingerprint(fingerprint), parse_fingerprint(job.fingerprint), given
    )
    if changed is not None:
        return not changed
    has_same_descriptions = all(stored["parts"][name] == job.parts[name] for name in given)
    return has_same_descriptions and _repeats_curve(job, folder)


def _repeats_curve(job: Job, folder: Path) -> bool:
    """Trains one stored seed for a few steps, and returns whether its losses match the folder's."""
    edges = curves.edges(job.steps)
    sizes = np.diff(edges)
    for seed, reached, losses in _stored_losses(folder, sizes, job.steps):
        complete_points = np.count_nonzero(edges <= reached) - 1
        points = min(np.searchsorted(edges, _REPLAYED_STEPS), complete_points)
        has_its_start = seed in job.start or not job.started_from
        if points and has_its_start:
            experiment, count = jax.device_put(job.experiment), int(edges[points])
            key, start = seed_key(seed), job.start.get(seed)
            state = experiment.init(key) if start is None else experiment.start(key, start)
            _, replayed = experiment.advance(state, count)
            means = np.add.reduceat(np.asarray(replayed["loss"]), edges[:points])
            means /= sizes[:points]
            expected = np.array(losses[:points], float)
            return np.allclose(means, expected, _REPLAY_TOLERANCE, 1e-6, equal_nan=True)
    return True  # no seed can be replayed, so nothing contradicts the descriptions


def _stored_losses(folder: Path, sizes: Any, steps: int) -> Iterator[tuple[int, int, Any]]:
    """Yields a seed, the step that it has reached and its loss curve, for each stored curve.

    `sizes` holds the number of steps behind each point, and `steps` is the length of the training.
    """
    for seed, stored in (read_json(folder / "curves.json") or {}).get("seeds", {}).items():
        if stored:
            yield int(seed), steps, stored["loss"]
    for path in sorted(folder.glob("checkpoint/seed-*/step-*.npz")):
        arrays = read_arrays(path)
        if arrays["step"]:
            seed = int(arrays["key"][1])  # the data of a seed's key is [0, seed]
            yield seed, int(arrays["step"]), arrays["curves/loss"] / sizes
