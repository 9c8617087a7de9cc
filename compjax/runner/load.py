"""Loads a stored training, in order to predict with it, to inspect it or to score it again."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from compjax.config import Config
from compjax.errors import InputError
from compjax.experiment import Experiment, State
from compjax.interface import part_hashes
from compjax.interface.job import Job
from compjax.interface.method import Parts
from compjax.keys import restored, seed_key, storable
from compjax.ops.kernels import choose_kernels
from compjax.runner import methods, warm_start
from compjax.runner.build import check_leaks, prepare
from compjax.runner.execution import hosts
from compjax.runner.execution.choosing import make_choice
from compjax.runner.parts import require_stored_parts, select_parts
from compjax.runner.store import checkpoints, resuming
from compjax.runner.store.configs import config_from_json, relocated
from compjax.runner.store.directory import RunDir
from compjax.runner.store.formats import read_arrays
from compjax.runner.store.same_parts import are_same


def load_run(run_dir: str | os.PathLike[str], *, seed: int | None = None, **parts: Any) -> Any:
    """Loads one seed of a finished run, as a `meta.MetaRun` or a `transfer.TransferRun`.

    Args:
        run_dir: The folder that the run was given as `out`.
        seed: The seed to load. The default is the first stored seed.
        **parts: The objects of your own that the run was given. Prediction needs only a `learner`,
            any Flax modules and an `inference_optimizer`.

    Raises:
        InputError: The run is unfinished or damaged, or does not have that seed.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> sorted(compjax.load_run("runs/words", seed=0).params)
        ['extractor', 'predictor']
    """
    source = RunDir(Path(run_dir).expanduser())
    manifest = source.manifest()
    config = config_from_json(manifest["config"])
    method = methods.of(config)
    given = select_parts(parts, method, ["seed"])
    needed = [name for name, part in method.parts.items() if part.predicts]
    require_stored_parts(manifest["parts"], given, method, needed)
    seed = manifest["seeds"][0] if seed is None else seed
    if seed not in manifest["seeds"]:
        raise InputError(f"{run_dir} holds no seed {seed}, only {manifest['seeds']}.")
    return method.load(_SeedFiles(source.path, manifest, config, seed, given))


def prepare_again(
    source: RunDir,
    manifest: Mapping[str, Any],
    config: Config,
    kernels: str,
    parts: Parts,
    is_rescored: bool = False,
) -> Job:
    """Rebuilds the job of a stored training, and refuses data or parts that have changed.

    Args:
        source: The folder of the stored training, which is only read.
        manifest: That folder's manifest.
        config: The stored config, possibly with new evaluation settings.
        kernels: The implementation of the layers.
        parts: The user's parts, which must be those that the training had.
        is_rescored: Whether the user has named new test data, whose checksums may then differ.
    """
    method = methods.of(config)
    require_stored_parts(manifest["parts"], parts, method, method.parts)
    arrays = hosts.on_leader(source.arrays)
    job = prepare(relocated(config, manifest), kernels, parts, {**manifest, "arrays": arrays})
    job = dataclasses.replace(job, numerics=manifest["numerics"])  # as when it was trained
    if manifest["started_from"]:
        history = hosts.on_leader(lambda: source.history(of_start_only=True))
        job = warm_start.with_origin(job, manifest["started_from"], history)
    resuming.check_origin(source, job, manifest, job.rescored if is_rescored else ())
    is_new_test = any(
        job.checksums.get(name) != manifest["data_checksums"].get(name) for name in job.rescored
    )
    job = make_choice(check_leaks(job, is_new_test=is_new_test), manifest["choice"])
    used_in_training = [name for name, part in method.parts.items() if part.trains]
    if not hosts.on_leader(lambda: are_same(job, manifest, source.path, used_in_training)):
        raise InputError(f"{source.path} was trained with other parts than these.")
    return job


@dataclasses.dataclass
class _SeedFiles:
    """Implements `StoredSeed` on a run's folder."""

    folder: Path
    manifest: Mapping[str, Any]
    config: Config
    seed: int
    parts: Parts

    @property
    def source(self) -> RunDir:
        return RunDir(self.folder)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.source.arrays()

    def check_parts(self, tracers: Mapping[str, Callable[[Any], Any]]) -> None:
        declared = methods.of(self.config).parts
        names = [name for name in self.parts if declared[name].trains and declared[name].predicts]
        if not names:
            return
        stored = part_hashes.parse_fingerprint(self.manifest["fingerprint"])
        changed = part_hashes.changed_parts(stored, part_hashes.hashes(tracers, names), names)
        if changed is None:  # the hashes come from other versions, so only descriptions compare
            described = part_hashes.describe(self.parts)
            changed = [name for name in names if described[name] != self.manifest["parts"][name]]
        if changed:
            raise InputError(f"{self.folder} was trained with another {changed[0]}.")

    def extras(self) -> dict[str, np.ndarray]:
        return read_arrays(self.source.seed_folder(self.seed) / "extras.npz")

    def params(self, init: Callable[[PRNGKeyArray], PyTree], steps: int) -> PyTree:
        return self.state(lambda key: State(key, jax.numpy.int32(0), init(key), ()), steps).params

    def state(self, init: Callable[[PRNGKeyArray], State], steps: int) -> State:
        shapes, where = jax.eval_shape(init, seed_key(0)), f"Seed {self.seed} in {self.folder}"
        folder = self.source.seed_folder(self.seed)
        snapshot = checkpoints.load(folder, jax.eval_shape(storable, shapes))
        if snapshot is None:
            raise InputError(
                f"{where} has no intact checkpoint for this model. Repeat the command that made it."
            )
        if snapshot.step < steps:
            raise self.source.unfinished_error(self.seed, snapshot.step, steps)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.state.params)):
            raise InputError(f"{where} has diverged.")
        return restored(jax.device_put(snapshot.state), shapes)

    def experiment(self) -> Experiment:
        self.config.check_stored(())
        job = prepare_again(self.source, self.manifest, self.config, choose_kernels(), self.parts)
        return jax.device_put(job.experiment)
