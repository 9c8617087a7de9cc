"""Runs the cells that the experiment scripts plan, and defines the flags that they share.

A *cell* is one config with a number of seeds, and its result is a folder in `experiments/results/`.
Trained weights go to a cache. Cells that differ only in their evaluation settings share a training
there, and a script that was stopped resumes from there. Several scripts, or several copies of one
script, may run at once, because each skips any training that another process is working on.
"""

import argparse
import contextlib
import fnmatch
import logging
import math
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

import compjax
from compjax.config import Config
from compjax.meta.config import MetaConfig
from compjax.report.runs import Run
from compjax.runner import methods
from compjax.runner.derived_configs import default_path
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.formats import read_json, write_json
from compjax.settings import Role
from compjax.transfer.config import TransferConfig

RESULTS = Path(__file__).parent / "results"


class Cell(NamedTuple):
    """One config to train and score.

    Attributes:
        folder: Where its result is stored, relative to the folder of all results.
        title: Its name in tables.
        config: Its settings.
        seeds: The number of seeds to run.
    """

    folder: str
    title: str
    config: Config
    seeds: int = 5

    def run(self, results: Path = RESULTS) -> Run | None:
        """Returns the stored run, or None if it is absent or has other settings or numerics."""
        if not (results / self.folder / "result.json").exists():
            return None
        run = Run(results / self.folder, self.title)
        stored = config_from_json(run.config)
        is_current = run.result["environment"]["numerics"] == methods.of(stored).numerics
        return run if is_current and not self.config.differences(stored) else None

    def missing(self, results: Path) -> list[int]:
        """Lists the seeds that have no stored result yet."""
        stored = run.result["seeds"] if (run := self.run(results)) else []
        return [seed for seed in range(self.seeds) if seed not in stored]

    def is_stale(self, results: Path) -> bool:
        """Returns whether the stored result came from other settings, numerics or data."""
        run = self.run(results)
        if run is None:
            return (results / self.folder / "result.json").exists()
        stored = run.result["environment"]["data_checksums"]
        return any(stored.get(name, x) != x for name, x in _own_checksums(self.config).items())


def _own_checksums(config: Config) -> Mapping[str, str]:
    """Returns the checksums of the data files that a config names, if those files can be read."""
    from compjax.runner.build import prepare

    if any(getattr(config, name) for name in config.paths()):
        with contextlib.suppress(compjax.InputError):
            return prepare(config, "plain", {}).checksums
    return {}


def meta(title: str, row: str | None, preset: str, suffix: str = "", **settings: Any) -> Cell:
    """Returns a meta cell with its published number of seeds.

    A cell has five seeds at `quick`, and one at the costly preset `paper`. The exceptions at
    `paper` are the unmodified row A, with five, and rows D and G, with three, because their results
    at `quick` disagree with the paper.
    """
    config = compjax.meta_config(row=row, preset=preset, **settings)
    seeds = 5 if preset == "quick" else {"A": 5, "D": 3, "G": 3}.get("" if suffix else str(row), 1)
    return Cell("meta/" + "-".join(filter(None, [row, preset, suffix])), title, config, seeds)


def longer(
    title: str, row: str, preset: str, suffix: str = "longer", *, times: int, **settings: Any
) -> Cell:
    """Returns a meta cell that trains for `times` its usual number of episodes."""
    usual = compjax.meta_config(row=row, preset=preset, **settings).episodes
    return meta(title, row, preset, suffix, episodes=times * usual, **settings)


def transfer(
    title: str, task: str | None, variant: str, preset: str, suffix: str = "", **settings: Any
) -> Cell:
    """Returns a transfer cell with five seeds."""
    named = {"task": task, "variant": variant, "preset": preset}
    # A study gives all variants the same settings, so a variant may get some that it does not use.
    config = TransferConfig.resolve_for_sweep(**named, **settings)
    name = "-".join(filter(None, [task, variant, None if preset == "paper" else preset, suffix]))
    return Cell(f"transfer/{name}", title, config)


def _training(config: Config) -> Config:
    """Returns the config under which a training is cached.

    It keeps the training settings, drops the name of the row or variant, and scores as little as
    possible.
    """
    least = (
        {"test_support": "uniform"} if isinstance(config, MetaConfig) else {"inference_steps": 0}
    )
    settings = config.training | least | {"eval_samples": 1}
    return type(config)(preset=config.preset, **settings)


def _home(training: Config, cache: Path) -> Path:
    """Returns a training's folder in the cache."""
    return cache / default_path(training, *_own_checksums(training).values()).name


def trained(config: Config, seeds: int, cache: Path) -> Path:
    """Returns the folder that caches a config's training, after running any missing seeds."""
    training = _training(config)
    home = _home(training, cache)
    compjax.run(training, seeds=seeds, out=home)
    return home


def _scoring(config: Config) -> dict[str, Any]:
    """Returns the evaluation settings that turn `_training(config)` back into `config`."""
    label = "row" if isinstance(config, MetaConfig) else "variant"
    used = {k: x for k, x in config.select(Role.EVALUATION).items() if k not in config.unused()}
    return used | {label: getattr(config, label)}


def _minutes(config: Config) -> tuple[float, float]:
    """Estimates the minutes that one CPU core takes to train a seed, and to score it."""
    if isinstance(config, MetaConfig):
        if config.model:  # These are the times of T5-small.
            return config.episodes * 2 / 60, 3
        seconds = {"align": 0.027, "fit": 0.045, "transformer": 0.04}.get(str(config.learner), 0.01)
        return config.episodes * seconds * (18 if config.preset == "paper" else 1) / 60, 0.2
    assert isinstance(config, TransferConfig)
    if config.task == "words" or config.data or config.encoder or config.classifier != "network":
        return 0.5, 0.1
    samples = config.steps * config.batch_size * (3 if config.pool_stride == 1 else 1)
    searched = 2 * (config.eval_samples or 2_000) * config.inference_steps
    return samples * (
        2.4 if config.alpha else 1.3 if config.recombine else 0.9
    ) / 60_000, searched / 60_000


def carry_out(cells: Sequence[Cell], results: Path, cache: Path) -> None:
    """Trains and scores the cells' missing seeds. It moves outdated results into the cache."""
    import jax

    sharing = defaultdict(list)
    cache.mkdir(parents=True, exist_ok=True)
    for cell in cells:
        if cell.is_stale(results):
            aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=cache))
            shutil.move(results / cell.folder, aside)
            print(f"{cell.folder} has changed. Its old result is in {aside}.", file=sys.stderr)
        if cell.missing(results):
            sharing[_training(cell.config)].append(cell)
    on_cpu, total = jax.default_backend() == "cpu", 0.0
    needed = {}
    for training, members in sharing.items():
        needed[training] = sorted({seed for cell in members for seed in cell.missing(results)})
        turns = math.ceil(len(needed[training]) / jax.device_count())
        total += turns * (_minutes(training)[0] + sum(_minutes(c.config)[1] for c in members))
    finished = len(cells) - sum(map(len, sharing.values()))
    time = f"about {math.ceil(total):,} minutes" + ("" if on_cpu else " on a CPU, and less here")
    print(f"{finished} of {len(cells)} cells are finished. The rest take {time}.", file=sys.stderr)

    homes = {each: _home(each, cache) for each in needed}
    if not on_cpu:
        _train_together(homes, needed)
    for training, members in sharing.items():
        home, seeds = homes[training], needed[training]
        # Results are stored after each batch of seeds, so that a stopped cell keeps what it has.
        size = jax.device_count() if on_cpu else len(seeds)
        try:
            with filelock.FileLock(f"{home}.lock", blocking=False):
                for start in range(0, len(seeds), size):
                    _carry_out_seeds(training, home, members, seeds[start : start + size], results)
        except filelock.Timeout:
            print(f"Another process is running {members[0].folder}.", file=sys.stderr)


def _train_together(homes: Mapping[Config, Path], needed: Mapping[Config, list[int]]) -> None:
    """Runs all trainings of the same shape in one vmapped program, which suits an accelerator."""
    from compjax.runner.run import run_together

    by_seeds: dict[tuple[int, ...], dict[Path, Config]] = defaultdict(dict)
    for training, seeds in needed.items():
        by_seeds[tuple(seeds)][homes[training]] = training
    for numbers, folders in by_seeds.items():
        run_together(folders, numbers)


def _carry_out_seeds(
    training: Config, home: Path, members: Sequence[Cell], seeds: Sequence[int], results: Path
) -> None:
    """Trains these seeds, and scores them for each of the cells that share the training."""
    for cell in members:
        if wanted := [seed for seed in seeds if seed in cell.missing(results)]:
            print(f"{cell.folder}, seeds {wanted}", file=sys.stderr)
            span: dict[str, Any] = {"first_seed": wanted[0], "seeds": wanted[-1] - wanted[0] + 1}
            compjax.run(training, out=home, **span)
            compjax.evaluate(home, out=results / cell.folder, **span, **_scoring(cell.config))
            drop_unlicensed_examples(results / cell.folder / "result.json")


def drop_unlicensed_examples(path: Path) -> None:
    """Removes the quoted lines from a result on Okapi, which has no licence to publish them."""
    result = read_json(path)
    if result and result["config"].get("metric") == "okapi":
        write_json(path, result | {"examples": [[] for _ in result["seeds"]]})


def parser(about: str | None, preset: str = "paper") -> argparse.ArgumentParser:
    """Returns the parser of the flags that all scripts share."""
    made = argparse.ArgumentParser(description=about)
    made.add_argument(
        "--preset",
        choices=["quick", "paper"],
        default=preset,
        help=f"the sizes to use (default: {preset})",
    )
    made.add_argument("--seeds", type=int, help="seeds for each cell (default: as published)")
    made.add_argument(
        "--only",
        nargs="+",
        metavar="PATTERN",
        help="run only the cells whose folder matches, as 'A-*'",
    )
    made.add_argument(
        "--results",
        type=Path,
        default=RESULTS,
        help="the folder of results; give an empty folder to compute them all again",
    )
    made.add_argument(
        "--out", type=Path, default=Path("runs"), help="the folder for cached trainings and reports"
    )
    return made


def main(
    about: str | None,
    cells: Callable[[str], Iterable[Cell]],
    preset: str = "paper",
    name: str | None = None,
    given: Sequence[str] | None = None,
    write_data: Callable[[], None] | None = None,
) -> None:
    """Runs a script's cells, prints their main table, and writes their HTML report."""
    from compjax.report import page, sections

    arguments = parser(about, preset)
    flags = arguments.parse_args(given)
    chosen = [
        cell if flags.seeds is None else cell._replace(seeds=flags.seeds)
        for cell in cells(flags.preset)
        if any(fnmatch.fnmatchcase(Path(cell.folder).name, each) for each in flags.only or ["*"])
    ]
    if not chosen or chosen[0].seeds < 1:
        arguments.error("--only and --seeds leave nothing to run")
    logging.basicConfig(format="%(message)s")
    compjax.setup()
    if write_data:
        write_data()
    try:
        carry_out(chosen, flags.results, flags.out / "trainings")
    except compjax.InputError as error:
        arguments.error(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to resume.")
    if runs := [run for cell in chosen if (run := cell.run(flags.results))]:
        print(sections.tables(runs)[0].markdown())
        report = flags.out / f"{name or Path(sys.argv[0]).stem}-{flags.preset}.html"
        print(f"The report is {report}, with its tables and figures in {page.write(runs, report)}")
