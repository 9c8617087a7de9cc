"""A stored training as pure functions and parameters."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from compjax import methods
from compjax.config import Config
from compjax.errors import InputError
from compjax.experiment import Experiment, State
from compjax.keys import restored, seed_key, storable
from compjax.methods import Parts
from compjax.ops.kernels import choose_kernels
from compjax.runner import checkpoint, hosts, starts
from compjax.runner import parts as own
from compjax.runner.build import leak_checked, prepare, settled
from compjax.runner.configs import config_from_json, relocated
from compjax.runner.files import read_arrays
from compjax.runner.job import Job
from compjax.runner.store import RunDir


def prepare_again(
    source: RunDir,
    manifest: Mapping[str, Any],
    config: Config,
    kernels: str,
    parts: Parts,
    is_rescored: bool = False,
) -> Job:
    """The job of a stored training, with its parts and its data, or with new test data."""
    method = methods.of(config)
    own.check_given(manifest["parts"], parts, method, method.parts)
    arrays = hosts.on_leader(source.arrays)
    job = prepare(relocated(config, manifest), kernels, parts, {**manifest, "arrays": arrays})
    job = dataclasses.replace(job, numerics=manifest["numerics"])  # those of the training
    if manifest["started_from"]:
        history = hosts.on_leader(lambda: source.history(of_start_only=True))
        job = starts.with_origin(job, manifest["started_from"], history)
    source.check_origin(job, manifest, job.rescored if is_rescored else ())
    is_new_test = any(
        job.checksums.get(x) != manifest["data_checksums"].get(x) for x in job.rescored
    )
    job = settled(leak_checked(job, is_new_test=is_new_test), manifest["choice"])
    trained = [name for name, part in method.parts.items() if part.trains]
    if not hosts.on_leader(lambda: own.are_same(job, manifest, source.path, trained)):
        raise InputError(f"{source.path} was trained with other parts than these.")
    return job


@dataclasses.dataclass(frozen=True)
class StoredSeed:
    """What a method's `load` is given."""

    source: RunDir
    manifest: Mapping[str, Any]
    config: Config
    seed: int
    parts: Parts

    def arrays(self) -> dict[str, np.ndarray]:
        """The job's `arrays`."""
        return self.source.arrays()

    def check_parts(self, tracers: Mapping[str, Callable[[Any], Any]]) -> None:
        """Refuses parts that predicting uses, and that are not those of the training."""
        places = methods.of(self.config).parts
        names = [name for name in self.parts if places[name].trains and places[name].predicts]
        stored = own.parsed(self.manifest["fingerprint"])
        changed = own.changed(stored, own.hashes(tracers, names), names) if names else []
        if changed is None:
            described = own.describe(self.parts)
            changed = [name for name in names if described[name] != self.manifest["parts"][name]]
        if changed:
            raise InputError(f"{self.source.path} was trained with another {changed[0]}.")

    def extras(self) -> dict[str, np.ndarray]:
        """The `extras` of this seed's findings."""
        return read_arrays(self.source.seed_folder(self.seed) / "extras.npz")

    def params(self, init: Callable[[PRNGKeyArray], PyTree], steps: int) -> PyTree:
        """Those of the trained parameters that `init` makes. It is traced, and never run."""
        return self.state(lambda key: State(key, jax.numpy.int32(0), init(key), ()), steps).params

    def state(self, init: Callable[[PRNGKeyArray], State], steps: int) -> State:
        """The last state, in the shapes that `init` gives."""
        like, where = jax.eval_shape(init, seed_key(0)), f"Seed {self.seed} in {self.source.path}"
        snapshot = checkpoint.load(
            self.source.seed_folder(self.seed), jax.eval_shape(storable, like)
        )
        if snapshot is None:
            raise InputError(
                f"{where} has no whole checkpoint for this model. Run its command again."
            )
        if snapshot.step < steps:
            raise self.source.unfinished(self.seed, snapshot.step, steps)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.state.params)):
            raise InputError(f"{where} has diverged.")
        return restored(jax.device_put(snapshot.state), like)


class StoredRun:
    """One seed of a finished run, from `load_run`. A method may subclass it, to predict.

    Attributes:
        config: The run's settings.
        key: The seed's key.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> run = compjax.load_run("runs/words")
        >>> state, curves = run.experiment.advance(run.state, 100)
        >>> int(state.step)
        200
    """

    def __init__(self, stored: StoredSeed) -> None:
        self._stored, self.config, self.key = stored, stored.config, seed_key(stored.seed)

    @functools.cached_property
    def experiment(self) -> Experiment:
        """As `build` gives it. This reads the run's data, and needs all parts that the run had."""
        source, manifest, parts = self._stored.source, self._stored.manifest, self._stored.parts
        self.config.check_stored(())
        job = prepare_again(source, manifest, self.config, choose_kernels(), parts)
        return jax.device_put(job.experiment)

    @functools.cached_property
    def state(self) -> State:
        """The last one, with the optimizer's, for `experiment.step` or `experiment.advance`."""
        return self._stored.state(self.experiment.init, self.experiment.steps)

    @functools.cached_property
    def params(self) -> PyTree:
        """The trained parameters. Ours load without the run's data."""
        return self.state.params

    def answer(self, inputs: Sequence[str], **options: Any) -> list[dict[str, Any]]:
        """What `compjax predict` prints: a row with a `prediction` for each input."""
        raise InputError(f"The method {self.config.method} does not predict from text.")


def load_run(run_dir: str | os.PathLike[str], *, seed: int | None = None, **parts: Any) -> Any:
    """Loads one seed of a finished run, as a `meta.MetaRun` or a `transfer.TransferRun`.

    Args:
        run_dir: The `out` of the run.
        seed: Which seed; by default the first.
        **parts: Those of your own that the run had. Predicting needs only a `learner`, Flax modules
            and an `inference_optimizer`.

    Raises:
        InputError: The run is unfinished or damaged, or lacks that seed.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> sorted(compjax.load_run("runs/words", seed=0).params)
        ['extractor', 'predictor']
    """
    source = RunDir(Path(run_dir))
    manifest = source.manifest()
    config = config_from_json(manifest["config"])
    method = methods.of(config)
    given = own.checked(parts, method, ["seed"])
    needed = [name for name, part in method.parts.items() if part.predicts]
    own.check_given(manifest["parts"], given, method, needed)
    seed = manifest["seeds"][0] if seed is None else seed
    if seed not in manifest["seeds"]:
        raise InputError(f"{run_dir} holds no seed {seed}, only {manifest['seeds']}.")
    return method.load(StoredSeed(source, manifest, config, seed, given))
