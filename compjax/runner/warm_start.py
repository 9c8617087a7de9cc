"""Trainings that start from given parameters: a finished run's, or the user's own."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.errors import InputError
from compjax.interface.job import Job
from compjax.keys import seed_key
from compjax.runner.build import leak_checked
from compjax.runner.execution import hosts
from compjax.runner.execution.choosing import settled
from compjax.runner.store import checkpoints
from compjax.runner.store.directory import RunDir
from compjax.runner.store.formats import read_arrays, read_json, training_checksum
from compjax.runner.store.results import read_result
from compjax.scoring.leaks import History


def with_origin(job: Job, origin: Mapping[str, Any] | None, history: History) -> Job:
    """Records where the job's first weights come from, as `started_from`, and what they saw."""
    if not origin:
        return job
    return dataclasses.replace(
        job,
        experiment=job.experiment.replace(earlier_draws=origin["earlier_draws"]),
        checksums={**job.checksums, "start": origin["checksum"]},
        notes=(*job.notes, f"Training started from {origin['source']}."),
        started_from=origin,
        history=history,
    )


def attach(job: Job, start: Any, seeds: Sequence[int]) -> Job:
    """The job, to be trained from a run's folder, or from one tree of parameters for all seeds."""
    if start is None:
        return leak_checked(job, is_new_training=True)
    if isinstance(start, str | os.PathLike):
        source = RunDir(Path(start))
        origin = hosts.on_leader(lambda: _origin(source, job, seeds))
        job = with_origin(job, origin, hosts.on_leader(source.history))
        job = settled(leak_checked(job, is_new_training=True), hosts.on_leader(source.choice))
        arrays = {seed: hosts.on_leader(functools.partial(_stored, source, seed)) for seed in seeds}
    else:
        given = checkpoints.named({"params": jax.device_get(start)})
        digest = hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in given.values()))
        origin = {"source": "given parameters", "checksum": digest.hexdigest(), "earlier_draws": 0}
        job = with_origin(job, origin, History(is_complete=False))
        job, arrays = settled(leak_checked(job, is_new_training=True)), dict.fromkeys(seeds, given)
    like = jax.eval_shape(type(job.experiment).init, job.experiment, seed_key(0)).params
    params = {seed: _shaped(each, like, origin["source"]) for seed, each in arrays.items()}
    return dataclasses.replace(job, start=params)


def _origin(source: RunDir, job: Job, seeds: Sequence[int]) -> dict[str, Any]:
    manifest, result = source.manifest(), read_result(source.path)
    if manifest["config"]["method"] != job.config.method:
        raise InputError(f"{source.path} holds a {manifest['config']['method']} run.")
    for seed in sorted(set(seeds) - set(result["seeds"] if result else ())):
        raise InputError(f"{source.path} holds no finished seed {seed} to start from.")
    for name in job.layout:
        if manifest.get(name) not in (json.loads(json.dumps(job.manifest[name])), None):
            raise InputError(
                f"{source.path} was trained with another {name.replace('_', ' ')}, so its weights "
                "do not fit this data."
            )
    checksum = training_checksum(manifest)
    return {"source": str(source.path), "checksum": checksum, "earlier_draws": manifest["draws"]}


def _stored(source: RunDir, seed: int) -> dict[str, np.ndarray]:
    steps = (read_json(source.path / "curves.json") or {"steps": [0]})["steps"][-1]
    arrays = read_arrays(checkpoints.path_at(source.seed_folder(seed), steps))
    if not arrays:
        raise InputError(f"Seed {seed} in {source.path} lacks its last checkpoint, or its curves.")
    return {name: x for name, x in arrays.items() if name.split("/")[0] == "params"}


def _shaped(arrays: Mapping[str, Any], like: PyTree, source: str) -> PyTree:
    expected = checkpoints.named({"params": like})
    for name in sorted({*arrays, *expected}):
        has, needs = (np.shape(x[name]) if name in x else "none" for x in (arrays, expected))
        if has != needs:
            raise InputError(
                f"Cannot start from {source}: for {name} it has {has}, and needs {needs}."
            )
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"Cannot start from {source}: {name} holds a NaN or an infinity.")
    leaves = [np.asarray(arrays[name], x.dtype) for name, x in expected.items()]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
