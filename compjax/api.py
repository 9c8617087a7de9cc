"""Running, sweeping and re-scoring experiments."""

import contextlib
import dataclasses
import numbers
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from compjax.config import Config, MetaConfig, Role, RunOptions, TransferConfig
from compjax.config.derived import config_from_json, for_evaluation, sweep_cells
from compjax.config.fields import MAX_COUNT
from compjax.errors import InputError
from compjax.jobs import meta, transfer
from compjax.jobs import parts as own
from compjax.jobs.parts import Parts
from compjax.runs import hosts, tensorboard
from compjax.runs.execute import execute
from compjax.runs.files import FORMAT, write_json
from compjax.runs.job import Job
from compjax.runs.loop import Cell
from compjax.runs.results import Result
from compjax.runs.store import RunDir

PathLike = str | os.PathLike[str]
MAX_SEEDS = 10_000


def run(
    config: Config,
    *,
    seeds: int = 1,
    first_seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> Result:
    """Trains and scores a config, and returns what `result.json` holds.

    The same call on the same `out` resumes, returns at once if it is finished, and trains only the
    seeds that are new. Across hosts, every process makes the same call.

    Args:
        config: From `meta_config` or `transfer_config`.
        seeds: How many seeds to run.
        first_seed: The number of the first.
        out: Where the result, the learning curves and the checkpoints go. None keeps nothing.
        **options: `kernels`, `seeds_per_device`, `checkpoint_seconds`, `progress` and
            `tensorboard`, and any parts of your own. Meta takes a `learner`. Transfer takes Flax
            modules as `extractor`, `predictor` and `decoder`, a `composition`, `is_seen` (a
            function of the labels) and an `inference_optimizer`. Both take an `optimizer`: one
            from optax, or a function from the learning rate to one.

    Raises:
        InputError: A setting, the data or `out` cannot be used.
    """
    parts = _parts(config, options)
    chosen, numbered = _options(options), _seeds(seeds, first_seed)
    job = build(config, chosen, parts)
    with _folder(out) as folder:
        return execute([Cell(job, RunDir(folder))], numbered, chosen)[0]


def sweep(
    config: Config,
    values: Mapping[str, Sequence[float]],
    *,
    seeds: int = 1,
    first_seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Runs every combination of `values` beside the seeds, in one compiled program.

    Each cell is an ordinary run, in a folder of `out` such as `alpha=1.0,eta=0.5`. Cells that
    differ only in evaluation share their training. The other arguments are those of `run`.

    Args:
        values: Values by setting: `learning_rate`, and for transfer also `alpha`, `beta`, `eta`,
            `gamma` and `inference_rate`.

    Returns:
        What `sweep.json` holds: the values as `sweep`, and each cell's result in `cells`.
    """
    parts = _parts(config, options)
    chosen, numbered = _options(options), _seeds(seeds, first_seed)
    for rate, name in [("learning_rate", "optimizer"), ("inference_rate", "inference_optimizer")]:
        if rate in values and name in parts and not callable(parts[name]):
            raise InputError(f"To sweep {rate}, give `{name}` as a function of that rate.")
    jobs = {name: build(cell, chosen, parts) for name, cell in sweep_cells(config, values).items()}
    with _folder(out) as folder:
        hosts.on_leader(
            lambda: RunDir(folder).claim_for_sweep(next(iter(jobs.values())).config, values)
        )
        cells = [Cell(job, RunDir(folder / name)) for name, job in jobs.items()]
        summary = {
            "format": FORMAT,
            "sweep": {name: list(map(float, series)) for name, series in values.items()},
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
    **settings: Any,
) -> Result:
    """Scores a stored training under other evaluation settings.

    Args:
        run_dir: The `out` of a finished run. It is only read.
        out: Where the new result goes. None keeps nothing.
        seeds: How many of the stored seeds to score; by default all.
        first_seed: The number of the first.
        **settings: Evaluation settings, such as `test_support` or `gamma`; a `row` or a `variant`
            that shares the training; and the options of `run`, with any parts that the run had.
    """
    names = RunOptions.names(*Role)
    chosen = _options({name: settings.pop(name) for name in names if name in settings})
    source = RunDir(Path(run_dir))
    manifest = hosts.on_leader(source.manifest)
    stored = config_from_json(manifest["config"])
    parts = _parts(stored, settings)
    own.check_given(manifest.get("parts", {}), parts, own.NAMES[stored.method])
    config = for_evaluation(stored, settings)
    numbered: Sequence[int] = [seed for seed in manifest["seeds"] if seed >= (first_seed or 0)]
    if seeds is not None or not numbered:
        first = manifest["seeds"][0] if first_seed is None else first_seed
        numbered = _seeds(1 if seeds is None else seeds, first)
    for seed in sorted(set(numbered) - set(manifest["seeds"])):
        raise InputError(f"{run_dir} holds no seed {seed}.")
    job = build(_relocated(config, manifest), chosen, parts, manifest)
    job = dataclasses.replace(job, numerics=manifest["numerics"])  # those of the training
    source.check_origin(job, manifest)
    with _folder(out) as folder:
        if folder.resolve() == source.path.resolve():
            raise InputError("--out must differ from the run's own directory, whose result stays.")
        return execute([Cell(job, RunDir(folder))], numbered, chosen, source)[0]


def build(
    config: Config,
    options: RunOptions,
    parts: Parts | None = None,
    manifest: Mapping[str, Any] | None = None,
) -> Job:
    def make(tuned: bool) -> Job:
        if isinstance(config, MetaConfig):
            return meta.build(config, tuned, manifest, parts)
        assert isinstance(config, TransferConfig)
        return transfer.build(config, tuned, parts)

    # A result must not name one of ours where the user's own stood in.
    for part, setting in [("learner", "learner"), ("composition", "task")]:
        if parts and part in parts:
            config = config.replace(**{setting: None})
    job = make(options.kernels == "tuned")
    if not parts:
        return job
    plain = make(False) if options.kernels == "tuned" else job
    return dataclasses.replace(job, parts=own.describe(parts), fingerprint=own.fingerprint(plain))


def _parts(config: Config, given: dict[str, Any]) -> Parts:
    if not isinstance(config, MetaConfig | TransferConfig):
        raise InputError(f"Expected a config from meta_config or transfer_config, not {config!r}.")
    return own.take(given, config.method)


def _relocated(config: Config, manifest: Mapping[str, Any]) -> Config:
    """A relative path that leads nowhere from here is taken from where the run was started."""
    moved: dict[str, Path] = {}
    for name in config.paths():
        if (path := getattr(config, name)) and not Path(path).exists():
            there = Path(manifest.get("started_in", ""), path)
            moved |= {name: there} if there.exists() else {}
    return config.replace(**moved)


def _options(given: Mapping[str, Any]) -> RunOptions:
    options = RunOptions(**RunOptions.check(given))
    if options.tensorboard:
        tensorboard.writer_class()
    if options.kernels != "auto":
        return options
    return options.replace(kernels="tuned" if jax.default_backend() == "cpu" else "plain")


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
        yield Path(out)
        return
    with tempfile.TemporaryDirectory(prefix="compjax-") as scratch:
        yield Path(scratch)
