"""Starts a training from given parameters, which come from a finished run or from the user."""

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
from compjax.runner.build import check_leaks
from compjax.runner.execution import hosts
from compjax.runner.execution.choosing import make_choice
from compjax.runner.store import checkpoints
from compjax.runner.store.directory import RunDir
from compjax.runner.store.formats import read_arrays, read_json, training_checksum
from compjax.runner.store.results import read_result
from compjax.scoring.leaks import History


def attach(job: Job, start: Any, seeds: Sequence[int]) -> Job:
    """Returns the job with each seed's starting parameters, after checking it for leaks.

    `start` is the folder of a finished run, or one pytree of parameters for all seeds. If it is
    None, the seeds start from random parameters as usual.
    """
    if start is None:
        return check_leaks(job, is_new_training=True)
    if isinstance(start, str | os.PathLike):
        source = RunDir(Path(start).expanduser())
        origin = hosts.on_leader(lambda: _origin(source, job, seeds))
        job = with_origin(job, origin, hosts.on_leader(source.history))
        job = check_leaks(job, is_new_training=True)
        job = make_choice(job, hosts.on_leader(source.choice))
        arrays = {
            seed: hosts.on_leader(functools.partial(_final_params, source, seed)) for seed in seeds
        }
    else:
        given = checkpoints.named({"params": jax.device_get(start)})
        digest = hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in given.values()))
        origin = {"source": "given parameters", "checksum": digest.hexdigest(), "earlier_draws": 0}
        job = with_origin(job, origin, History(is_complete=False))
        job = make_choice(check_leaks(job, is_new_training=True))
        arrays = dict.fromkeys(seeds, given)
    shapes = jax.eval_shape(type(job.experiment).init, job.experiment, seed_key(0)).params
    params = {seed: _as_tree(each, shapes, origin["source"]) for seed, each in arrays.items()}
    return dataclasses.replace(job, start=params)


def with_origin(job: Job, origin: Mapping[str, Any], history: History) -> Job:
    """Records where the job's starting parameters come from, and which items they have seen."""
    return dataclasses.replace(
        job,
        experiment=job.experiment.replace(earlier_draws=origin["earlier_draws"]),
        checksums={**job.checksums, "start": origin["checksum"]},
        notes=(*job.notes, f"Training started from {origin['source']}."),
        started_from=origin,
        history=history,
    )


def _origin(source: RunDir, job: Job, seeds: Sequence[int]) -> dict[str, Any]:
    """Checks that the job can continue the run in `source`, and returns its `started_from`."""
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


def _final_params(source: RunDir, seed: int) -> dict[str, np.ndarray]:
    """Returns the parameters in a seed's last checkpoint, by name."""
    steps = (read_json(source.path / "curves.json") or {"steps": [0]})["steps"][-1]
    arrays = read_arrays(checkpoints.path_at(source.seed_folder(seed), steps))
    if not arrays:
        raise InputError(f"Seed {seed} in {source.path} lacks its last checkpoint, or its curves.")
    return {name: x for name, x in arrays.items() if name.split("/")[0] == "params"}


def _as_tree(arrays: Mapping[str, Any], shapes: PyTree, source: str) -> PyTree:
    """Arranges named arrays as the pytree `shapes`, and refuses any that do not fit it."""
    expected = checkpoints.named({"params": shapes})
    for name in sorted({*arrays, *expected}):
        has, needs = (
            f"the shape {np.shape(tree[name])}" if name in tree else "no array"
            for tree in (arrays, expected)
        )
        if has != needs:
            raise InputError(
                f"Cannot start from {source}: the parameters have {has} for {name}, and this model "
                f"needs {needs}."
            )
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"Cannot start from {source}: {name} holds a NaN or an infinity.")
    leaves = [np.asarray(arrays[name], x.dtype) for name, x in expected.items()]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
