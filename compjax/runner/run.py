"""The three entry points that produce results: `run`, `sweep` and `evaluate`.

A *run* trains and scores one config over one or more seeds, and stores the outcome in a folder. A
sweep is a grid of runs, and an evaluation is a run that takes its weights from another folder. So
all three functions check their arguments, prepare a `Job` for each config, pair each job with its
folder, and pass those pairs to `execute`.
"""

import contextlib
import dataclasses
import json
import numbers
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compjax.config import Config, no_effect
from compjax.errors import InputError
from compjax.interface.job import Callback, Job
from compjax.interface.method import Method, Parts
from compjax.ops.kernels import Kernels, choose_kernels
from compjax.output_files import local_path
from compjax.runner import methods, warm_start
from compjax.runner.build import prepare
from compjax.runner.derived_configs import check_sweep, for_evaluation, sweep_cells, sweep_values
from compjax.runner.execution import hosts, progress, stopping
from compjax.runner.execution.loop import PlannedRun
from compjax.runner.execution.options import RunOptions
from compjax.runner.execution.planning import execute
from compjax.runner.execution.tensorboard import writer_class
from compjax.runner.load import prepare_again
from compjax.runner.parts import select_parts
from compjax.runner.store import resuming
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.directory import RunDir
from compjax.runner.store.figures import Result
from compjax.runner.store.formats import FORMAT, write_json
from compjax.settings import MAX_COUNT, Role, take

PathLike = str | os.PathLike[str]
MAX_SEEDS = 10_000
_LONGEST_NAME = 200
_PREPARING = "Preparing the data"
_JOB_ARGUMENTS = ["name", "start", "callback"]
_OPTIONS = RunOptions.names(*Role)
_ARGUMENTS = ["seeds", "first_seed", "out", *_JOB_ARGUMENTS, *_OPTIONS]


def run(
    config: Config,
    *,
    seeds: int = 1,
    first_seed: int = 0,
    out: PathLike | None = None,
    name: str | None = None,
    start: Any = None,
    callback: Callback | None = None,
    kernels: Kernels = "auto",
    seeds_per_device: int | None = None,
    shard: bool = False,
    checkpoint_seconds: float = RunOptions.checkpoint_seconds,
    progress: bool = True,
    tensorboard: bool = False,
    optimizer: Any = None,
    learner: Any = None,
    extractor: Any = None,
    predictor: Any = None,
    decoder: Any = None,
    composition: Any = None,
    is_seen: Any = None,
    inference_optimizer: Any = None,
    **parts: Any,
) -> Result:
    """Trains and scores the experiment that `build` makes, and returns what `result.json` holds.

    Repeating a call with the same `out` resumes it. Seeds that are finished are not trained again,
    so you can also add seeds later. In a run across hosts, every process makes the same call.

    Args:
        config: A config, such as `meta_config` or `transfer_config` returns.
        seeds: The number of seeds to run.
        first_seed: The number of the first seed. The others follow consecutively.
        out: The folder for the result, the learning curves and the checkpoints. If it is None,
            nothing is kept.
        name: The run's name in reports and comparisons.
        start: The folder of a finished run, whose seeds then each continue training; or a pytree of
            parameters, from which all seeds start. The optimizer and its schedule start anew.
        callback: A function that is called as `callback(seed, step, params, values)` after each
            chunk of steps. `values` holds the mean of each learning curve over the chunk, and the
            `dev_accuracy` if it was measured there.
        kernels: The implementation of the layers: `tuned`, `fused` or `plain`. The default, `auto`,
            picks the one that suits the platform.
        seeds_per_device: The number of seeds that are vmapped together on each device. The default
            is as many as fit in an accelerator's memory, and one on a CPU.
        shard: Whether to train one seed at a time on all devices, which divide its batch and its
            optimizer's state. It needs a pretrained `model`.
        checkpoint_seconds: The number of seconds between checkpoints.
        progress: Whether to show progress on standard error.
        tensorboard: Whether to also write the learning curves for TensorBoard, under `out`.
        optimizer: An optax optimizer, or a function from the learning rate to such an optimizer.
        learner: The model of the meta method: a `Learner`, or a Flax module as `meta.FlaxLearner`
            describes it.
        extractor: A Flax module that maps samples to latents. This argument and the next five
            belong to the transfer method.
        predictor: A Flax module that maps latents to a list with the logits of each component.
        decoder: A Flax module that maps latents to samples.
        composition: A `Composition`, which makes the samples in place of a built-in task.
        is_seen: A function of the labels that returns true for the combinations to train on.
        inference_optimizer: The optimizer of the test-time search, in the same form as `optimizer`.
        **parts: The parts that a method of your own declares in `Method.parts`.

    Raises:
        InputError: A setting, a part, the data or `out` cannot be used.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> compjax.run(config, progress=False)["metrics"]["train_accuracy"]["per_seed"]
        [100.0]
    """
    parts |= {
        "optimizer": optimizer,
        "learner": learner,
        "extractor": extractor,
        "predictor": predictor,
        "decoder": decoder,
        "composition": composition,
        "is_seen": is_seen,
        "inference_optimizer": inference_optimizer,
    }
    given = select_parts(parts, methods.of(config), _ARGUMENTS)
    options = _options(
        kernels=kernels,
        seeds_per_device=seeds_per_device,
        shard=shard,
        checkpoint_seconds=checkpoint_seconds,
        progress=progress,
        tensorboard=tensorboard,
    )
    seed_numbers = _seeds(seeds, first_seed)
    config.check_used()
    with stopping.sigterm_raises(), _folder(out) as folder:
        job = _prepared(config, options, given, [folder, start])
        job.config.check_used(config.given or {})  # the data may have decided some settings
        job = _with_arguments(job, seed_numbers, name=name, start=start, callback=callback)
        return execute([PlannedRun(job, RunDir(folder))], seed_numbers, options)[0]


def sweep(
    config: Config,
    values: Mapping[str, Sequence[Any]],
    *,
    seeds: int = 1,
    first_seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Runs every combination of `values`, each over the same seeds.

    One combination is called a *cell*. Each cell is an ordinary run, in a subfolder of `out` such
    as `alpha=1.0,eta=0.5`. Cells whose experiments have the same shapes share one compiled program,
    and the other cells run after them. Cells that differ only in evaluation settings are trained
    once.

    Args:
        config: The settings that the cells have in common.
        values: A list of values for each setting to vary. Any setting may vary, including `row`.
        seeds: The number of seeds to run in each cell.
        first_seed: The number of the first seed.
        out: The folder that holds the cells' folders. If it is None, nothing is kept.
        **options: Any other arguments of `run`.

    Returns:
        The contents of `sweep.json`: the values under `sweep`, and the cells' results under
        `cells`.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> found = compjax.sweep(config, {"learning_rate": [0, 1e-3]}, progress=False)
        >>> [cell["metrics"]["train_accuracy"]["mean"] > 50 for cell in found["cells"]]
        [False, True]
    """
    method = methods.of(config)
    job_arguments = take(options, _JOB_ARGUMENTS)
    run_options = _options(**take(options, _OPTIONS))
    seed_numbers = _seeds(seeds, first_seed)
    parts = select_parts(options, method, _ARGUMENTS)
    _check_sweep_with_parts(values, parts, method)
    values = sweep_values(config, values)
    configs = sweep_cells(config, values)

    with stopping.sigterm_raises(), _folder(out) as folder:
        stored_cells = sorted(folder.glob("*=*"))

        def prepare_cell(name: str, cell: Config) -> Job:
            related = [folder / name, job_arguments.get("start"), *stored_cells]
            title = job_arguments.get("name") and f"{job_arguments['name']}, {name}"
            job = _prepared(cell, run_options, parts, related)
            return _with_arguments(job, seed_numbers, **job_arguments | {"name": title})

        def config_for(changes: Mapping[str, Any]) -> Config:
            return _prepared(config.varied(**changes), run_options, parts, stored_cells).config

        jobs = {name: prepare_cell(name, cell) for name, cell in configs.items()}
        check_sweep([job.config for job in jobs.values()], values)
        hosts.on_leader(lambda: resuming.claim_for_sweep(RunDir(folder), values, jobs, config_for))
        cells = [PlannedRun(job, RunDir(folder / name)) for name, job in jobs.items()]
        summary = {
            "format": FORMAT,
            "sweep": json.loads(json.dumps(values)),
            "cells": execute(cells, seed_numbers, run_options),
        }
        hosts.on_leader(lambda: write_json(folder / "sweep.json", summary))
        return summary


def _check_sweep_with_parts(swept: Collection[str], parts: Parts, method: Method) -> None:
    """Refuses to sweep a setting that one of the user's parts would ignore."""
    for name, part in parts.items():
        declared = method.parts[name]
        if declared.rate in swept and not callable(part):
            raise InputError(f"To sweep {declared.rate}, give `{name}` as a function of that rate.")
        if declared.replaces in swept:
            raise InputError(
                f"--sweep cannot vary {declared.replaces}, because your own {name} replaces it."
            )
        for setting in sorted(declared.overrides):
            if setting in swept:
                raise InputError(no_effect(setting, f"the built-in {name}, and not to your own"))


def evaluate(
    run_dir: PathLike,
    *,
    out: PathLike | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    name: str | None = None,
    **settings: Any,
) -> Result:
    """Scores a stored training under other evaluation settings, and returns the new result.

    Args:
        run_dir: The folder of a finished run. Nothing in it is changed.
        out: The folder for the new result. If it is None, nothing is kept.
        seeds: The number of stored seeds to score. The default is all of them.
        first_seed: The number of the first seed to score.
        name: The new result's name in reports and comparisons.
        **settings: Evaluation settings, such as `test`, `test_support` or `gamma`, or a `row` or a
            `variant` that trains in the same way. You may also pass options of `run`, such as
            `progress`, and you must pass any parts that the run had.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> compjax.evaluate("runs/words", progress=False)["metrics"] == result["metrics"]
        True
    """
    options = _options(**take(settings, _OPTIONS))
    source = RunDir(Path(run_dir).expanduser())
    manifest = hosts.on_leader(source.manifest)
    stored = config_from_json(manifest["config"])
    part_names = [part for method in methods.every() for part in method.parts]
    parts = select_parts(take(settings, part_names), methods.of(stored))
    config = for_evaluation(stored, settings)
    config.check_stored(settings)
    is_rescored = not settings.keys().isdisjoint(config.rescored_with)
    seed_numbers = _stored_seeds(manifest["seeds"], seeds, first_seed, run_dir)
    with stopping.sigterm_raises(), _folder(out) as folder:
        with progress.phase(_PREPARING, enabled=options.progress):
            job = prepare_again(source, manifest, config, options.kernels, parts, is_rescored)
        job = dataclasses.replace(job, name=_checked_name(name))
        if folder.resolve() == source.path.resolve():
            raise InputError(
                "--out must differ from the run's own folder, so that its result is kept."
            )
        return execute([PlannedRun(job, RunDir(folder))], seed_numbers, options, source)[0]


def _stored_seeds(
    stored: Sequence[int], count: int | None, first: int | None, run_dir: PathLike
) -> Sequence[int]:
    """Returns the stored seeds from `first` on, of which it takes `count` if that is given."""
    seed_numbers: Sequence[int] = [seed for seed in stored if seed >= (first or 0)]
    if count is not None or not seed_numbers:
        seed_numbers = _seeds(1 if count is None else count, stored[0] if first is None else first)
    if missing := set(seed_numbers) - set(stored):
        raise InputError(f"{run_dir} holds no seed {min(missing)}.")
    return seed_numbers


def run_together(folders: Mapping[Path, Config], seeds: Sequence[int]) -> list[Result]:
    """Runs each config in its folder. Configs of the same shapes share one compiled program."""
    options = _options()
    jobs = {path: prepare(config, options.kernels, {}) for path, config in folders.items()}
    return execute([PlannedRun(job, RunDir(path)) for path, job in jobs.items()], seeds, options)


def _prepared(config: Config, options: RunOptions, parts: Parts, related: Sequence[Any]) -> Job:
    """Prepares a job, and lets its method reuse the work of the first stored run in `related`.

    Entries of `related` that are not paths are skipped, since `start` may be None or parameters.
    """

    def first_stored() -> dict[str, Any] | None:
        for folder in related:
            if isinstance(folder, str | os.PathLike):
                manifest = RunDir(Path(folder).expanduser()).manifest_with_arrays()
                if manifest and manifest["config"]["method"] == config.method:
                    return manifest
        return None

    with progress.phase(_PREPARING, enabled=options.progress):
        return prepare(config, options.kernels, parts, earlier=hosts.on_leader(first_stored))


def _checked_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_NAME):
        raise InputError(f"--name must be a string of 1 to {_LONGEST_NAME} characters.")
    return name


def _with_arguments(
    job: Job, seeds: Sequence[int], name: Any = None, start: Any = None, callback: Any = None
) -> Job:
    """Checks the arguments `name`, `start` and `callback` of `run`, and adds them to the job."""
    name = _checked_name(name)
    if callback is not None and not callable(callback):
        raise InputError(f"`callback` must be a function, not {callback!r}.")
    return dataclasses.replace(warm_start.attach(job, start, seeds), name=name, callback=callback)


def _options(**given: Any) -> RunOptions:
    """Checks the options of a run, and resolves `auto` to the kernels for this platform."""
    options = RunOptions(**given)
    if options.shard and options.seeds_per_device:
        raise InputError("--shard trains one seed at a time, so leave out --seeds-per-device.")
    if options.tensorboard:
        writer_class()  # fails early if the package is not installed
    return options.replace(kernels=choose_kernels(options.kernels))


def _seeds(count: int, first: int) -> range:
    """Checks the arguments `seeds` and `first_seed`, and returns the numbers of the seeds."""
    for name, value, low, high in [
        ("--seeds", count, 1, MAX_SEEDS),
        ("--first-seed", first, 0, MAX_COUNT - MAX_SEEDS),
    ]:
        if not (isinstance(value, numbers.Integral) and low <= value <= high):
            raise InputError(
                f"{name} must be a whole number from {low} to {high:,}, not {value!r}."
            )
    return range(first, first + count)


@contextlib.contextmanager
def _folder(out: PathLike | None) -> Iterator[Path]:
    """Yields `out` as a path, or a temporary folder if `out` is None."""
    if out is not None:
        yield local_path(os.fspath(out))
        return
    with tempfile.TemporaryDirectory(prefix="compjax-") as scratch:
        yield Path(scratch)
