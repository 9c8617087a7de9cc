"""Running, sweeping and scoring again: seeds, devices, checkpoints and results."""

import contextlib
import dataclasses
import json
import numbers
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compjax.config import Config, no_effect
from compjax.errors import InputError
from compjax.interface.job import Callback, Job
from compjax.interface.method import Parts
from compjax.ops.kernels import Kernels, choose_kernels
from compjax.output_files import local
from compjax.runner import methods, warm_start
from compjax.runner import parts as own
from compjax.runner.build import prepare
from compjax.runner.derived_configs import check_sweep, for_evaluation, sweep_cells, sweep_values
from compjax.runner.execution import hosts, progress, stopping
from compjax.runner.execution.loop import PlannedRun
from compjax.runner.execution.options import RunOptions
from compjax.runner.execution.planning import execute
from compjax.runner.execution.tensorboard import writer_class
from compjax.runner.load import prepare_again
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.directory import RunDir
from compjax.runner.store.formats import FORMAT, write_json
from compjax.runner.store.outcomes import Result
from compjax.settings import MAX_COUNT, Role, take

PathLike = str | os.PathLike[str]
MAX_SEEDS = 10_000
_LONGEST_NAME = 200
_PREPARING = "Preparing the data"
_STEERING = ["name", "start", "callback"]
_OPTIONS = RunOptions.names(*Role)
_ARGUMENTS = ["seeds", "first_seed", "out", *_STEERING, *_OPTIONS]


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

    The same call on the same `out` resumes, returns at once if it is finished, and trains only the
    seeds that are new. Across hosts, every process makes the same call.

    Args:
        config: From `meta_config` or `transfer_config`.
        seeds: How many seeds to run.
        first_seed: The number of the first.
        out: Where the result, the learning curves and the checkpoints go. None keeps nothing.
        name: What reports and comparisons call the run.
        start: A finished run's folder, whose seeds are each trained on; or parameters, from which
            all seeds start. The optimizer and its schedule start anew.
        callback: Called as `callback(seed, step, params, values)` after each chunk of steps, with
            the curves' means over it, and any new `dev_accuracy`.
        kernels: `tuned`, `fused`, `plain`, or `auto` for those that suit the platform.
        seeds_per_device: How many are vmapped on a device at a time. By default it is as many
            as an accelerator's memory holds, and one on a CPU.
        checkpoint_seconds: The time between checkpoints.
        progress: Whether to show progress on standard error.
        tensorboard: Whether to write the curves for TensorBoard too, in `out`.
        optimizer: One from optax, or a function from the learning rate to one.
        learner: For meta, a `Learner`, or a Flax module as `meta.FlaxLearner` describes it.
        extractor: For transfer, a Flax module from samples to latents.
        predictor: One from latents to a list with each component's logits.
        decoder: One from latents to samples.
        composition: A `Composition`, in place of the task.
        is_seen: A function of the labels that is true for the combinations to train on.
        inference_optimizer: As `optimizer`, for the search.
        **parts: Those of a method of your own.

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
    given = own.checked(parts, methods.of(config), _ARGUMENTS)
    options = _options(
        kernels=kernels,
        seeds_per_device=seeds_per_device,
        checkpoint_seconds=checkpoint_seconds,
        progress=progress,
        tensorboard=tensorboard,
    )
    numbered = _seeds(seeds, first_seed)
    config.check_used()
    with stopping.sigterm_raises(), _folder(out) as folder:
        job = _prepared(config, options, given, [folder, start])
        job.config.check_used(config.given or {})  # the data may have decided some settings
        job = _steered(job, numbered, name=name, start=start, callback=callback)
        return execute([PlannedRun(job, RunDir(folder))], numbered, options)[0]


def sweep(
    config: Config,
    values: Mapping[str, Sequence[Any]],
    *,
    seeds: int = 1,
    first_seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Runs every combination of `values` beside the seeds.

    Each cell is the run that its settings name, in a folder of `out` such as `alpha=1.0,eta=0.5`.
    Cells of one shape share one compiled program, and other shapes follow in turn. Cells that
    differ only in evaluation share their training.

    Args:
        config: What the cells have in common.
        values: Values by setting. Any may vary, `row` included.
        seeds: How many to run in each cell.
        first_seed: The number of the first.
        out: Where the cells go. None keeps nothing.
        **options: Any other arguments of `run`.

    Returns:
        What `sweep.json` holds: the values as `sweep`, and each cell's result in `cells`.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> found = compjax.sweep(config, {"learning_rate": [0, 1e-3]}, progress=False)
        >>> [cell["metrics"]["train_accuracy"]["mean"] > 50 for cell in found["cells"]]
        [False, True]
    """
    method = methods.of(config)
    steering = take(options, _STEERING)
    chosen, numbered = _options(**take(options, _OPTIONS)), _seeds(seeds, first_seed)
    parts = own.checked(options, method, _ARGUMENTS)
    for name, part in parts.items():
        if (rate := method.parts[name].rate) in values and not callable(part):
            raise InputError(f"To sweep {rate}, give `{name}` as a function of that rate.")
        if method.parts[name].replaces in values:
            raise InputError(f"--sweep cannot vary what your own {name} replaces.")
        for setting in sorted(values.keys() & method.parts[name].overrides):
            raise InputError(no_effect(setting, f"the built-in {name}, and not to your own"))
    values = sweep_values(config, values)
    configs = sweep_cells(config, values)

    def prepare_cell(name: str, cell: Config) -> Job:
        homes = [folder / name, steering.get("start"), *sorted(folder.glob("*=*"))]
        title = steering.get("name") and f"{steering['name']}, {name}"
        job = _prepared(cell, chosen, parts, homes)
        return _steered(job, numbered, **steering | {"name": title})

    def config_for(changes: Mapping[str, Any]) -> Config:
        homes = sorted(folder.glob("*=*"))
        return _prepared(config.varied(**changes), chosen, parts, homes).config

    with stopping.sigterm_raises(), _folder(out) as folder:
        jobs = {name: prepare_cell(name, cell) for name, cell in configs.items()}
        check_sweep([job.config for job in jobs.values()], values)
        hosts.on_leader(lambda: RunDir(folder).claim_for_sweep(values, jobs, config_for))
        cells = [PlannedRun(job, RunDir(folder / name)) for name, job in jobs.items()]
        summary = {
            "format": FORMAT,
            "sweep": json.loads(json.dumps(values)),
            "cells": execute(cells, numbered, chosen),
        }
        hosts.on_leader(lambda: write_json(folder / "sweep.json", summary))
        return summary


def evaluate(
    run_dir: PathLike,
    *,
    out: PathLike | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    name: str | None = None,
    **settings: Any,
) -> Result:
    """Scores a stored training under other evaluation settings.

    Args:
        run_dir: The `out` of a finished run. It is only read.
        out: Where the new result goes. None keeps nothing.
        seeds: How many of the stored seeds to score; by default all.
        first_seed: The number of the first.
        name: What reports and comparisons call the new result.
        **settings: Evaluation settings, such as `test`, `test_support` or `gamma`; a `row` or a
            `variant` that shares the training; and the options of `run`, with any parts that the
            run had.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> compjax.evaluate("runs/words", progress=False)["metrics"] == result["metrics"]
        True
    """
    chosen = _options(**take(settings, _OPTIONS))
    source = RunDir(Path(run_dir))
    manifest = hosts.on_leader(source.manifest)
    stored = config_from_json(manifest["config"])
    names = [part for method in methods.every() for part in method.parts]
    parts = own.checked(take(settings, names), methods.of(stored))
    config = for_evaluation(stored, settings)
    config.check_stored(settings)
    is_rescored = not settings.keys().isdisjoint(config.rescored_with)
    numbered: Sequence[int] = [seed for seed in manifest["seeds"] if seed >= (first_seed or 0)]
    if seeds is not None or not numbered:
        first = manifest["seeds"][0] if first_seed is None else first_seed
        numbered = _seeds(1 if seeds is None else seeds, first)
    for seed in sorted(set(numbered) - set(manifest["seeds"])):
        raise InputError(f"{run_dir} holds no seed {seed}.")
    with stopping.sigterm_raises(), _folder(out) as folder:
        with progress.phase(_PREPARING, enabled=chosen.progress):
            job = prepare_again(source, manifest, config, chosen.kernels, parts, is_rescored)
        job = dataclasses.replace(job, name=_checked_name(name))
        if folder.resolve() == source.path.resolve():
            raise InputError("--out must differ from the run's own directory, whose result stays.")
        return execute([PlannedRun(job, RunDir(folder))], numbered, chosen, source)[0]


def run_together(folders: Mapping[Path, Config], seeds: Sequence[int]) -> list[Result]:
    """As `run` for each config and its folder, with the cells of one shape in one program."""
    options = _options()
    jobs = {path: prepare(config, options.kernels, {}) for path, config in folders.items()}
    return execute([PlannedRun(job, RunDir(path)) for path, job in jobs.items()], seeds, options)


def _prepared(config: Config, options: RunOptions, parts: Parts, homes: Sequence[Any]) -> Job:
    """Prepares a job, reusing the work of the first stored run among these folders."""

    def first_stored() -> dict[str, Any] | None:
        folders = (RunDir(Path(home)) for home in homes if isinstance(home, str | os.PathLike))
        found = filter(None, (folder.earlier() for folder in folders))
        return next((each for each in found if each["config"]["method"] == config.method), None)

    with progress.phase(_PREPARING, enabled=options.progress):
        return prepare(config, options.kernels, parts, earlier=hosts.on_leader(first_stored))


def _checked_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_NAME):
        raise InputError(f"--name must be a text of 1 to {_LONGEST_NAME} characters.")
    return name


def _steered(
    job: Job, seeds: Sequence[int], name: Any = None, start: Any = None, callback: Any = None
) -> Job:
    name = _checked_name(name)
    if callback is not None and not callable(callback):
        raise InputError(f"`callback` must be a function, not {callback!r}.")
    return dataclasses.replace(warm_start.attach(job, start, seeds), name=name, callback=callback)


def _options(**given: Any) -> RunOptions:
    options = RunOptions(**given)
    if options.tensorboard:
        writer_class()
    return options.replace(kernels=choose_kernels(options.kernels))


def _seeds(count: int, first: int) -> range:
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
    if out is not None:
        yield local(os.fspath(out))
        return
    with tempfile.TemporaryDirectory(prefix="compjax-") as scratch:
        yield Path(scratch)
