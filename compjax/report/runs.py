"""Finds stored runs, and gives them short names that tell them apart."""

import functools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from compjax.config import Config
from compjax.errors import InputError
from compjax.runner.store import migrations, predictions
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.formats import read_arrays, read_json
from compjax.runner.store.results import read_result
from compjax.scoring.test_sets import TestSet
from compjax.settings import Role, as_flag
from compjax.transfer import paper

_log = logging.getLogger(__name__)


class Run:
    """A finished run's stored results, without its checkpoints.

    Attributes:
        folder: The run's folder.
        result: The contents of `result.json`.
        method: The name of the run's method, such as `meta`.
        config: The run's settings, as JSON values.
        approach: A label for what was trained, such as `align`.
        data: A label for what it was tested on, such as `addprim_jump, row A`.
        data_folders: The folders that hold the run's data files.
        choices: The run's preset and its non-default settings, such as `--width 128`.
        given_name: The name that the user gave the run, if any.
        name: The label by which tables and figures show the run.
    """

    def __init__(self, folder: Path, name: str | None = None) -> None:
        result = read_result(folder)
        if result is None:
            raise InputError(f"{folder} holds no result.json.")
        config = config_from_json(result["config"])
        # The paper's figures do not apply to a continued run, or to one with a user's own parts.
        result["paper"] = {} if result["parts"] or result["started_from"] else config.paper
        self.folder, self.result, self.method = folder, result, config.method
        self.config: dict[str, Any] = config.to_json()
        self.approach = ", ".join(
            filter(None, [config.approach, *(f"own {x}" for x in result["parts"])])
        )
        self.data = config.data_title
        self.data_folders = _data_folders(config)
        self.choices = self._choices(config)
        self.given_name: str | None = name or result["name"]
        self.name = self.given_name or ", ".join(filter(None, [self.approach, self.data]))

    @functools.cached_property
    def test_set(self) -> TestSet:
        """The items and the metric on which the test accuracy was measured."""
        try:
            return migrations.test_set(self.result, predictions.rows(self.folder))
        except InputError:  # A report can do without predictions, so damaged ones are ignored.
            return migrations.test_set(self.result, [])

    @functools.cached_property
    def curves(self) -> dict[str, Any]:
        """The contents of `curves.json`, which are empty if that file is missing."""
        return read_json(self.folder / "curves.json") or {}

    @functools.cached_property
    def illustrations(self) -> dict[str, Any]:
        """The arrays in `illustrations.npz`."""
        return read_arrays(self.folder / "illustrations.npz")

    def share(self, name: str) -> dict[str, Any] | None:
        """Returns a percentage from the result's `metrics` or `analysis`, or None if absent."""
        return self.result["metrics"].get(name) or self.result["analysis"].get(name)

    def paper_figure(self, name: str) -> tuple[float, float | None] | None:
        """Returns the paper's mean and standard deviation for a percentage, if it reports one."""
        if self.method == "transfer":
            return paper.figure(self.result["paper"], self.config, name)
        return (self.result["paper"][name], None) if name in self.result["paper"] else None

    def _choices(self, config: Config) -> list[str]:
        """Lists the preset, and the settings that differ from the row's or variant's defaults."""
        naming = [*config.naming, "preset"]
        defaults = config.resolve(**{k: self.config[k] for k in naming if self.config[k]}).to_json()
        skipped = {*naming, *config.unused()}
        choices = [f"preset {config.preset}"]
        for name in config.names(Role.TRAINING, Role.EVALUATION):
            value = self.config[name]
            if name not in skipped and value is not None and value != defaults[name]:
                choices.append(as_flag(name, value))
        source = self.result["started_from"]
        return [*choices, f"--start-from {source}"] if source else choices


def _data_folders(config: Config) -> list[Path]:
    """Returns the folders that hold the files which a config names."""
    values = filter(None, (getattr(config, name) for name in config.paths()))
    paths = (path for value in values for path in ([value] if isinstance(value, str) else value))
    return list(dict.fromkeys(Path(path).parent for path in paths))


def _separate_test_sets(runs: Sequence[Run]) -> None:
    """Extends the `data` labels of runs that have the same label but different test sets.

    Such runs would otherwise share a table's column.
    """
    for alike in _grouped(runs, lambda run, other: run.data == other.data):
        groups = _grouped(alike, _has_same_test_set)
        if len(groups) == 1:
            continue
        firsts = [group[0] for group in groups]
        # The first of these ways of labelling that tells all groups apart is used.
        options = [
            [", ".join(folder.name for folder in run.data_folders) for run in firsts],
            [", ".join(map(str, run.data_folders)) for run in firsts],
            [f"metric {run.test_set.scoring}" for run in firsts],
            [f"as tested in {run.folder.name}" for run in firsts],
            [f"as tested in {run.folder}" for run in firsts],
        ]
        labels = next((each for each in options if len(set(each)) == len(groups)), options[-1])
        name = alike[0].data
        for group, label in zip(groups, labels, strict=True):
            for run in group:
                run.data = f"{name} ({label or '.'})".strip()


def _has_same_test_set(run: Run, other: Run) -> bool:
    return not run.test_set.differences(other.test_set)


def _grouped(runs: Sequence[Run], are_alike: Callable[[Run, Run], bool]) -> list[list[Run]]:
    """Groups runs, by adding each to the first group in which it is like every member."""
    groups: list[list[Run]] = []
    for run in runs:
        fitting = (group for group in groups if all(are_alike(run, other) for other in group))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(run)
    return groups


def _distinguishing(run: Run, alike: Sequence[Run]) -> list[str]:
    """Lists the run's choices that not all of `alike` share, and its folder if those tie."""
    if len(alike) == 1:
        return []
    labels = [x for x in run.choices if not all(x in other.choices for other in alike)]
    twins = [other.folder for other in alike if other.choices == run.choices]
    if len(twins) > 1:
        is_unique = [folder.name for folder in twins].count(run.folder.name) == 1
        labels.append(run.folder.name if is_unique else str(run.folder))
    return labels


def name_apart(runs: Sequence[Run]) -> None:
    """Sets each run's `name` to the user's name for it, or to what tells it from the other runs.

    For example, two runs that differ only in their learner are named `meta-seq2seq` and `align`.
    It also extends `approach` and `data`, so that no two runs have both in common.
    """
    _separate_test_sets(runs)
    labels = [(run.given_name or run.approach, run.data) for run in runs]
    approaches_vary = len({approach for approach, _ in labels}) > 1
    data_varies = len({data for _, data in labels}) > 1
    for run, (approach, data) in zip(runs, labels, strict=True):
        alike = [
            other for other, label in zip(runs, labels, strict=True) if label == (approach, data)
        ]
        details = _distinguishing(run, alike)
        run.approach = ", ".join(filter(None, [approach, *details]))
        if run.given_name:
            is_name_shared = len({x for name, x in labels if name == approach}) > 1
            shown = [approach, data if is_name_shared else ""]
        elif len(runs) == 1:
            shown = [approach, data]
        else:
            shown = [approach if approaches_vary else "", data if data_varies else ""]
        run.name = ", ".join(filter(None, [*shown, *details])) or approach or "defaults"


def find(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Returns the runs in these folders, at any depth. It skips unreadable runs, with a warning."""
    folders: dict[Path, Path] = {}  # The keys are resolved paths, so that no run is listed twice.
    for path in (Path(given).expanduser() for given in paths):
        files = sorted(path.rglob("result.json"))
        if not files and path.name != "result.json":
            raise InputError(f"{path} holds no result.json. Give the folder of a finished run.")
        folders |= {file.parent.resolve(): file.parent for file in files or [path]}
    runs, faults = [], []
    for folder in folders.values():
        try:
            runs.append(Run(folder))
        except InputError as error:
            faults.append(f"{folder} is left out. {error}")
    if not runs:
        raise InputError(" ".join(faults))
    for fault in faults:
        _log.warning("%s", fault)
    name_apart(runs)
    return runs
