"""Telling whether a job is a stored run's, by training its first steps again."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from compjax.interface.job import Job
from compjax.interface.part_hashes import changed, parsed
from compjax.keys import seed_key
from compjax.runner.store import curves
from compjax.runner.store.formats import read_arrays, read_json

_REPLAYED_STEPS = 10
_REPLAY_TOLERANCE = 2e-3  # another processor's rounding, over those steps


def repeats_curve(job: Job, folder: Path) -> bool:
    edges = curves.edges(job.steps)
    for seed, steps, losses in _stored_losses(folder, np.diff(edges), job.steps):
        points = min(np.searchsorted(edges, _REPLAYED_STEPS), np.count_nonzero(edges <= steps) - 1)
        if points and (seed in job.start or not job.started_from):
            experiment, count = jax.device_put(job.experiment), int(edges[points])
            key, start = seed_key(seed), job.start.get(seed)
            state = experiment.init(key) if start is None else experiment.start(key, start)
            _, replayed = experiment.advance(state, count)
            means = np.add.reduceat(np.asarray(replayed["loss"]), edges[:points])
            means /= np.diff(edges)[:points]
            expected = np.array(losses[:points], float)
            return np.allclose(means, expected, _REPLAY_TOLERANCE, 1e-6, equal_nan=True)
    return True  # nothing has been trained that could be mixed up


def _stored_losses(folder: Path, sizes: Any, steps: int) -> Iterator[tuple[int, int, Any]]:
    """Seeds with the steps that each has reached, and their curves of the loss."""
    for seed, stored in (read_json(folder / "curves.json") or {}).get("seeds", {}).items():
        if stored:
            yield int(seed), steps, stored["loss"]
    for path in sorted(folder.glob("checkpoint/seed-*/step-*.npz")):
        arrays = read_arrays(path)
        if arrays["step"]:
            yield int(arrays["key"][1]), int(arrays["step"]), arrays["curves/loss"] / sizes


def are_same(job: Job, stored: Mapping[str, Any], folder: Path, names: Collection[str]) -> bool:
    """Whether a manifest or a result was made with these parts of the job.

    Under other versions, they must have the same descriptions, and repeat a stored learning curve.
    """
    if stored["parts"].keys() & names != job.parts.keys() & names:
        return False
    own = job.parts.keys() & names
    fingerprint = stored.get("environment", stored)["fingerprint"]
    differing = changed(parsed(fingerprint), parsed(job.fingerprint), own)
    if differing is not None:
        return not differing
    return all(stored["parts"][name] == job.parts[name] for name in own) and repeats_curve(
        job, folder
    )
